"""PyG's node numbers, which are the ids 0 to n - 1 of each node type. They are never handles."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._errors import InvalidError, UnknownIdError
from .._graph import Graph
from .._ids import integers

IDS_TO_INSPECT = 1 << 16


def as_array(values: Any) -> NDArray[Any]:
    """A copy, since the caller may go on to change a tensor, which may be on a GPU."""
    return np.array(values.detach().cpu().numpy() if torch.is_tensor(values) else values)


class NodeNumbers:
    """Those of one node type, or of the whole graph. `what` is the option that messages name."""

    def __init__(self, graph: Graph, type: str | None, what: str, way_out: str) -> None:
        names = graph.schema.node_types
        if type is None and graph.schema.typed_ids and len(names) > 1:
            raise InvalidError(f"{what} must name a type, since each has its own ids: {', '.join(names)}")
        self.type = names[0] if type is None and len(names) == 1 else type
        self._graph, self._what, self._way_out = graph, what, way_out
        self.count = graph.count_nodes(self.type)
        self.handles(np.linspace(0, self.count - 1, min(self.count, IDS_TO_INSPECT)).round().astype(np.int64))

    def handles(self, numbers: Any) -> NDArray[np.int64]:
        numbers, schema = integers(numbers, self._what), self._graph.schema
        if len(wrong := numbers[numbers.view(np.uint64) >= self.count]):
            raise InvalidError(
                f"{self._what} has the node number {wrong[0]}, which is not from 0 to {self.count - 1}"
            )
        try:
            nodes = self._graph.nodes({self.type: numbers} if schema.typed_ids and self.type else numbers)
        except UnknownIdError as error:
            raise self._no_number(numbers[error.positions[0]]) from None
        shares_ids = not schema.typed_ids and len(schema.node_types) > 1
        if self.type and shares_ids and len(wrong := numbers[nodes.types != self.type]):
            raise self._no_number(wrong[0])
        return nodes.handles.copy()

    def _no_number(self, number: int) -> InvalidError:
        owners = (
            f'the type "{self.type}"' if len(self._graph.schema.node_types) > 1 and self.type else "the graph"
        )
        return InvalidError(
            f"{self._what} counts nodes as PyG does, so {owners} must have the ids 0 to {self.count - 1}, "
            f"and it has no id {number}: {self._way_out}"
        )

    def select(self, given: Any) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The handles of a mask, an index or None for all, and PyG's input_id of each."""
        array = np.arange(self.count) if given is None else as_array(given)
        if array.dtype != np.bool_:
            return self.handles(array), np.arange(array.size)
        if array.shape != (self.count,):
            raise InvalidError(
                f"the mask {self._what} must have an entry for each of {self.count} nodes, "
                f"and has the shape {array.shape}"
            )
        numbers = np.flatnonzero(array)
        return self.handles(numbers), numbers
