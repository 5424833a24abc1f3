"""Translates the user's ids to handles. An id is an int or a str, and 17 is the same as "17"."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidError, UnknownIdError
from ._native import ANY_TYPE, NODES, call_out, encode, lib
from ._session import Session

NO_HANDLE = -1


def integers(values: Any, what: str) -> NDArray[np.int64]:
    """A flat int64 array, without a copy where it already is one."""
    array = np.atleast_1d(np.asarray(values))
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InvalidError(
            f"{what} must be a flat array of integers, not {array.dtype} of shape {array.shape}"
        )
    return np.ascontiguousarray(array, np.int64)


def type_number(session: Session, entity: int, name: str) -> int:
    with session as graph:
        return int(call_out(lib.pontis_type_find, graph, entity, encode(name)))


def id_array(ids: Any) -> NDArray[Any]:
    """Integers or objects. NumPy alone would make floats of large and small ints together."""
    if hasattr(ids, "__array__"):
        array = np.atleast_1d(np.asarray(ids))
    else:
        items = list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str | bytes) else [ids]
        array = np.array(items) if all(type(item) is int for item in items) else np.empty(0)
        if array.dtype.kind not in "iu":
            array = np.fromiter(items, object, len(items))
    if array.ndim != 1:
        raise InvalidError(f"ids must be a flat sequence, and these have the shape {array.shape}")
    return array


def id_text(one: Any) -> str:
    if isinstance(one, str):
        return one
    if isinstance(one, bool) or not hasattr(one, "__index__"):
        raise InvalidError(f"an id is an int or a str, and {one!r} is a {type(one).__name__}")
    return str(operator.index(one))


def _look_up(session: Session, ids: NDArray[Any], type: str | None) -> NDArray[np.int64]:
    typed, count = session.schema.typed_ids, len(ids)
    number = ANY_TYPE if type is None else type_number(session, NODES, type)
    numeric = ids.dtype.kind in "iu"
    if typed and numeric and count and type is None:
        example = session.schema.node_types[0]
        raise InvalidError(f'each node type has its own ids: write "{example}:17" or {{"{example}": [17]}}')
    if not typed and type is not None:
        raise InvalidError("this graph has one id space, so its ids take no type")
    if numeric and count and ids.min() >= 0:
        numbers = np.ascontiguousarray(ids, np.uint64)
        result = session.ask("find_numbered_nodes", count, number, numbers, count)
    else:
        prefix = "" if type is None else f"{type}:"
        texts = [encode(prefix + id_text(one)) for one in ids.tolist()]
        result = session.ask("find_nodes", count, texts, count)
    return result.per_item("nodes", np.int64)


def find(session: Session, ids: Any, *, required: bool) -> NDArray[np.int64]:
    """Unless they are `required`, unknown ids give NO_HANDLE."""
    given = ids.items() if isinstance(ids, Mapping) else [(None, ids)]
    groups = [(type, id_array(group)) for type, group in given]
    found = [_look_up(session, group, type) for type, group in groups]
    handles = found[0] if len(found) == 1 else np.concatenate([np.empty(0, np.int64), *found])
    if required and len(unknown := np.flatnonzero(handles == NO_HANDLE)):
        place = int(unknown[0])
        while place >= len(groups[0][1]):
            place -= len(groups.pop(0)[1])
        type, group = groups[0]
        name = group.item(place) if type is None else f"{type}:{group.item(place)}"
        more = f", nor {len(unknown) - 1} more of these ids" if len(unknown) > 1 else ""
        raise UnknownIdError(f"the graph has no node {name!r} (position {unknown[0]}){more}", unknown)
    return handles
