"""The keywords that PyG's loaders share, as ours. One that would change results is honoured or refused."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from .._errors import InvalidError
from .._schema import Schema

# They tune processes, and copies between them, which threads do not need.
WITHOUT_EFFECT = (
    "filter_per_worker",
    "is_sorted",
    "multiprocessing_context",
    "persistent_workers",
    "pin_memory",
    "pin_memory_device",
    "prefetch_factor",
    "timeout",
)
SAMPLED_EDGES = "a batch has just the sampled edges, which transform may add to"
OWN_ORDER = "give the examples in your order, with shuffle=False"
# Each with PyG's default, which is accepted, and what to do instead.
REFUSED: dict[str, tuple[Any, str]] = {
    "subgraph_type": ("directional", SAMPLED_EDGES),
    "directed": (True, SAMPLED_EDGES),
    "sampler": (None, OWN_ORDER),
    "batch_sampler": (None, OWN_ORDER),
    "collate_fn": (None, "use transform"),
    "transform_sampler_output": (None, "use transform"),
    "neighbor_sampler": (None, "the graph does the sampling"),
    "worker_init_fn": (None, "there are no worker processes"),
}


def _rename(options: dict[str, Any], theirs: str, ours: str, value: Any) -> None:
    if options.setdefault(ours, value) != value:
        raise InvalidError(f"{theirs} contradicts {ours}={options[ours]!r}: give one of them")


def translate(schema: Schema, given: Any) -> dict[str, Any]:
    """None stands for the default, as it does in PyG."""
    options = {
        name: value for name, value in given.items() if value is not None and name not in WITHOUT_EFFECT
    }
    for name, (usual, instead) in REFUSED.items():
        value = options.pop(name, usual)
        if getattr(value, "value", value) != usual:  # PyG also takes its enums
            raise InvalidError(f"{name}={value!r} is not supported: {instead}")
    if "num_workers" in options:
        _rename(options, "num_workers", "threads", options.pop("num_workers"))
    if name := options.pop("weight_attr", None):
        if name not in ("weight", "edge_weight") or not schema.edge_weights:
            raise InvalidError(
                f'weight_attr={name!r} must be the column "weight" of the edges: import it as that'
            )
        _rename(options, "weight_attr", "weighted", True)
    if name := options.pop("time_attr", None):
        if name not in ("time", "edge_time") or not schema.edge_times:
            raise InvalidError(
                f'time_attr={name!r} must be the column "time" of the edges: import it as that'
            )
        _rename(options, "time_attr", "temporal", True)
    return options


def _copy_of(value: Any) -> Any:
    """Every batch reads a parameter again, so a list must neither change nor run out."""
    if isinstance(value, torch.Tensor):
        return value.tolist()
    is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    return list(value) if is_list else value


def for_examples(options: dict[str, Any], name: str, condition: str | None) -> dict[str, Any]:
    """The options of a pass under that condition. The hops keep the parameters only if they have one too."""
    parameters = {key: _copy_of(value) for key, value in options.pop("parameters", {}).items()}
    if options.keys() & {"edge_where", "neighbor_where"}:
        options["parameters"] = parameters
    elif parameters and condition is None:
        raise InvalidError("parameters are for a condition, and the loader has none")
    return {} if condition is None else {name: condition, "parameters": parameters}


def translate_temporal(options: dict[str, Any], temporal: bool) -> None:
    """Those that depend on whether the loader has cut-offs."""
    if "window" in options and not temporal:
        raise InvalidError("window needs cut-offs, from which it counts back: pass temporal=True")
    if options.pop("disjoint", False) and not temporal:
        raise InvalidError(
            "disjoint=True is not supported without cut-offs: seeds share the nodes they reach"
        )
    strategy = options.pop("temporal_strategy", "uniform")
    if strategy == "last" and temporal:
        _rename(options, "temporal_strategy", "order", "recent")
    elif strategy != "uniform":
        raise InvalidError(f'temporal_strategy={strategy!r} must be "uniform", or "last" with time_attr')
