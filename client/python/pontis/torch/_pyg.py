"""The loaders under PyG's names, with its defaults, so that a script for PyG means the same here."""

from typing import Any

import torch

from .._errors import InvalidError
from .._graph import Graph
from ._links import LinkLoader
from ._nodes import NodeLoader


def _with_defaults(data: object, options: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(data, Graph):
        raise InvalidError(
            f"data must be a pontis.Graph, not a {type(data).__name__}: "
            'call pontis.build("G", data) once, and pass pontis.Graph("G")'
        )
    schema, generator = data.schema, options.pop("generator", None)
    defaults: dict[str, Any] = {"batch_size": 1, "shuffle": False, "with_ids": True}
    defaults |= {"with_weights": schema.edge_weights, "with_times": schema.edge_times}
    if any((f.of, f.name, f.kind) == ("edge", "edge_attr", "dense") for f in schema.features):
        defaults["edge_features"] = "edge_attr"
    if "type" in options:
        defaults["hetero"] = True
    # A script for PyG gives each rank its own seeds, and sharing those again would drop most of them.
    if "rank" not in options and "world_size" not in options:
        defaults["world_size"] = 1
    if options.get("world_size", 1) == 1:  # ranks that share an epoch must shuffle alike
        defaults["seed"] = int(torch.randint(2**62, (), generator=generator))
    elif generator is not None:
        raise InvalidError("generator does not go with world_size: give all ranks one seed")
    return defaults | {name: value for name, value in options.items() if value is not None}


class NeighborLoader(NodeLoader):
    """PyG's NeighborLoader over a pontis.Graph. It also takes the options of NodeLoader."""

    _AS_PYG = True

    def __init__(self, data: Graph, num_neighbors: Any, input_nodes: Any = None, **options: Any) -> None:
        super().__init__(
            data, num_neighbors=num_neighbors, input_nodes=input_nodes, **_with_defaults(data, options)
        )


class LinkNeighborLoader(LinkLoader):
    """PyG's LinkNeighborLoader over a pontis.Graph. It also takes the options of LinkLoader."""

    _AS_PYG = True

    def __init__(
        self,
        data: Graph,
        num_neighbors: Any,
        edge_label_index: Any = None,
        edge_label: Any = None,
        edge_label_time: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(
            data,
            num_neighbors=num_neighbors,
            edge_label_index=edge_label_index,
            edge_label=edge_label,
            edge_label_time=edge_label_time,
            **_with_defaults(data, options),
        )
