"""PyG's Data and HeteroData as tables.

PyG aggregates along in-edges and Pontis along out-edges, so edges are turned, and get the reverse type. The
loaders turn both back.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ._errors import InvalidError
from ._sources import Source

RENAMED = {
    "y": "label",
    "edge_label": "label",
    "edge_weight": "weight",
    "node_time": "time",
    "edge_time": "time",
}
TIME = re.compile("time|timestamp|datetime|date")
RESERVED = re.compile(rf"{TIME.pattern}|x|id|labels?|split|.*mask|(node_?)?(type|weight)|relation|predicate")


def _has_rows(store: Any, name: str, count: int) -> bool:
    """Whether an attribute has a row for each of `count`, and not just happens to be as long."""
    value = store[name]
    shape = getattr(value, "shape", [len(value)] if isinstance(value, list | tuple) else [])
    if "adj" in name or (len(shape) > 1 and ("index" in name or name == "face")):
        return False
    return list(shape[:1]) == [count] and not (name == "edge_label" and "edge_label_index" in store)


def _array(value: Any) -> Any:
    if "sparse" not in str(getattr(value, "layout", "")):
        return value
    import scipy.sparse

    entries = value.detach().cpu().to_sparse_coo().coalesce()
    return scipy.sparse.csr_matrix((entries.values().numpy(), entries.indices().numpy()), tuple(value.shape))


def _share_out(store: Any, what: str, kinds: Mapping[str, str], *tables: Source) -> None:
    """Each attribute goes to the first of the tables that has as many rows."""
    strays = []
    for name in store:
        if name in ("edge_index", "num_nodes") or kinds.get(name.lower()) == "skip":
            continue
        owners = [each for each in tables if each.of == "edges" or "edge" not in name]
        fits = [each for each in owners if _has_rows(store, name, len(next(iter(each.table.values()))))]
        heading = name if name.lower() in kinds else RENAMED.get(name, name)
        if not fits:
            strays.append(name)
        elif len(fits) > 1 and (role := "time" if TIME.fullmatch(name) else name) in (
            "time",
            "weight",
            "type",
        ):
            raise InvalidError(
                f"{what} has as many edges as nodes, so {name} may be of either: "
                f"name it node_{role} or edge_{role}"
            )
        elif heading in fits[0].table:
            raise InvalidError(f'{what}.{name} would be a second column "{heading}": rename or delete it')
        else:
            fits[0].table[heading] = _array(store[name])
    if strays:
        raise InvalidError(
            f"{what} has {', '.join(strays)}, with no row for each node or edge: "
            f"add kinds={json.dumps(dict.fromkeys(strays, 'skip'))} to leave that out"
        )


def _edges(store: Any, types: tuple[str, ...], name: str, turned: bool) -> Source:
    if "edge_index" not in store:
        raise InvalidError(f"{name} has no edge_index: leave out ToSparseTensor, if that took it")
    index = store["edge_index"]
    if len(index.shape) != 2 or len(index) != 2:
        raise InvalidError(f"{name}.edge_index must have the shape (2, edges), not {tuple(index.shape)}")
    if turned and types:
        source, relation, target = types
        types = target, relation[4:] if re.match("rev_(?!rev_).", relation) else f"rev_{relation}", source
    return Source("edges", types, {"src": index[int(turned)], "dst": index[int(not turned)]}, name)


def _nodes(store: Any, types: tuple[str, ...], name: str, edges: list[Source]) -> Source:
    count = store.num_nodes if len(store) else None
    if count is None:
        ends = [
            e.table[end] for e in edges for end, i in (("src", 0), ("dst", 2)) if e.types[i:][:1] == types
        ]
        count = 1 + max((int(ids.max()) for ids in ends if len(ids)), default=-1)
    return Source("nodes", types, {"id": np.arange(count)}, name)


def _check_widths(edges: list[Source]) -> None:
    """Edges of one relation are one type, whatever their ends, and a type's vectors have one width."""
    seen: dict[tuple[str, str], tuple[int, str]] = {}
    for source in edges:
        for name, values in source.table.items():
            width = int(np.prod(getattr(values, "shape", ())[1:]))
            first_width, first = seen.setdefault((source.types[1], name), (width, source.name))
            if width != first_width:
                raise InvalidError(
                    f"{first} and {source.name} differ in the width of {name}: give them two relation names"
                )


def _label_heading(labels: list[Any], options: Mapping[str, Any]) -> str:
    """A graph keeps neither the shape of its labels nor their dtype, but their kind tells the loaders."""
    for y in labels:
        if y.shape[1:] == (1,):
            raise InvalidError(f"y has the shape {y.shape}, and would come back flat: give it as y.view(-1)")
        is_open = y.ndim == 1 and y.dtype.kind == "i" and options.get("missing_label") is None
        if is_open and (low := y.min(initial=0)) < -1:
            raise InvalidError(
                f'y has {low}: add missing_label={low} if that means "no label", which a batch gives as -1, '
                'or missing_label="" to keep it as a class'
            )
    are_floats = {y.ndim == 1 and y.dtype.kind == "f" for y in labels}
    if options.get("label_kind") or are_floats == {False}:
        return "label"
    if False in are_floats:
        raise InvalidError("y is flat floats in only some node types: give all one dtype, or add label_kind")
    is_binary = all(np.isin(y[~np.isnan(y)], (0, 1)).all() for y in labels)
    return "label:multihot" if is_binary else "label:value"


def _keep_dtypes(nodes: list[Source], kinds: Mapping[str, str], options: Mapping[str, Any]) -> None:
    """Gives headings a kind where the one that the values suggest would change a tensor's dtype."""
    from ._columns import as_column  # which imports pyarrow

    for name in dict.fromkeys(name for source in nodes for name in source.table if name.lower() not in kinds):
        tables = [source.table for source in nodes if name in source.table]
        try:
            arrays, heading = [as_column(table[name]) for table in tables], name
        except (TypeError, ValueError):  # which writing the table reports, with its name
            continue
        if not all(isinstance(array, np.ndarray) for array in arrays):
            continue
        integers = [array for array in arrays if array.dtype.kind in "iu"]
        if name == "label":
            heading = _label_heading(arrays, options)
        elif any(a.ndim > 1 and max(int(a.max(initial=0)), -int(a.min(initial=0))) > 2**24 for a in integers):
            raise InvalidError(
                f"{name} has integers beyond 2^24, and a batch has vectors as float32: "
                f'add kinds={{"{name}": "dense"}} to round them, or make each column an attribute'
            )
        elif [a.ndim for a in integers] == [1] * len(arrays) and not RESERVED.fullmatch(name.lower()):
            heading = f"{name}:int64"
        for table in tables:
            table[heading] = table.pop(name)


def pyg_sources(data: Any, kinds: Mapping[str, str], options: Mapping[str, Any]) -> list[Source]:
    if not hasattr(data, "edge_stores"):
        raise InvalidError(
            f"data must be PyG's Data or HeteroData, not a {type(data).__name__}: give tables as edges=..."
        )
    sources = list(_tables(data, not (options.get("undirected") or options.get("reverse")), kinds))
    _keep_dtypes([source for source in sources if source.of == "nodes"], kinds, options)
    return sources


def _tables(data: Any, turned: bool, kinds: Mapping[str, str]) -> Iterator[Source]:
    whole = data.stores[0]
    if not hasattr(type(data), "edge_items"):
        edges = [_edges(whole, (), "data", turned)]
        nodes = _nodes(whole, (), "data", edges)
        _share_out(whole, "data", kinds, nodes, *edges)
        yield from [nodes, *edges]
        return
    _share_out(whole, "data", kinds)
    edges = [_edges(store, types, f"data[{types!r}]", turned) for types, store in data.edge_items()]
    for source, store in zip(edges, data.edge_stores, strict=True):
        _share_out(store, source.name, kinds, source)
    _check_widths(edges)
    stores: dict[str, Any] = {end: {} for types in data.edge_types for end in types[::2]}
    stores |= data.node_items()
    for type_name, store in stores.items():
        nodes = _nodes(store, (type_name,), f"data[{type_name!r}]", edges)
        _share_out(store, nodes.name, kinds, nodes)
        yield nodes
    yield from edges
