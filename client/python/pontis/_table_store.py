"""Named tables of rows, on parameter servers or in this process. docs/guides/tables.md is the manual."""

import os
import weakref
from collections.abc import Callable
from typing import Any, Literal, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import ClosedError, HandleError, InvalidError
from ._items import Ids
from ._memory import RESULT, Pool, Result
from ._native import Pointer, call, call_out, decode, encode, ffi, lib, native_settings
from ._options import unsigned
from ._table_keys import KeyKind, checked_keys, native_keys

_COUNTS, _RATE = ffi.typeof("uint64_t[2]"), ffi.typeof("double *")


class TableSettings(TypedDict, total=False):
    keys: KeyKind
    optimizer: Literal["none", "sgd", "adagrad", "adam"]
    learning_rate: float
    beta1: float
    beta2: float
    eps: float
    initial_accumulator: float
    init: Literal["normal", "uniform", "zero"]
    init_scale: float
    seed: int


def _free(close: Callable[[Pointer], None], pointer: Pointer, process: int, _parent: object) -> None:
    if process == os.getpid():  # it would call gRPC, which a forked child must not
        close(pointer)


class _Handle:
    """C frees it when its last reference goes. A running call holds one, and a table holds its store's."""

    def __init__(self, pointer: Pointer, close: Callable[[Pointer], None], parent: object = None) -> None:
        self.pointer = pointer
        # At exit, a daemon thread may still be in a call.
        weakref.finalize(self, _free, close, pointer, os.getpid(), parent).atexit = False


def _held(handle: _Handle | None) -> _Handle:
    if handle is None:
        raise ClosedError("the store is closed")
    return handle


class TableStore:
    """Tables by name. Any number of threads may share it.

        TableStore()  # in this process
        TableStore(zk_addr="HOST:2181", zk_path="/tables")

    `settings` are those of docs/reference/c-api.md.
    """

    def __init__(self, **settings: object) -> None:
        self._settings = {name: value for name, value in settings.items() if value is not None}
        self._tables: weakref.WeakValueDictionary[int, Table] = weakref.WeakValueDictionary()
        with native_settings("conf", self._settings) as conf:
            pointer = call_out(lib.pontis_table_store_open, conf)
        self._handle: _Handle | None = _Handle(pointer, lib.pontis_table_store_close)

    @property
    def is_remote(self) -> bool:
        """Whether its tables are on servers."""
        return bool(self._settings.get("zk_addr"))

    def _table(self, function: Any, name: str, *arguments: object) -> "Table":
        store = _held(self._handle)
        pointer = call_out(function, store.pointer, encode(name), *arguments)
        table = Table(self, name, _Handle(pointer, lib.pontis_table_close, store))
        self._tables[id(table)] = table
        if self._handle is None:  # by another thread, meanwhile
            table._handle = None
        return table

    def create(self, name: str, width: int, **settings: Unpack[TableSettings]) -> "Table":
        """Opens the table if it exists with the same settings, so every process may call it."""
        given = {key: value for key, value in settings.items() if value is not None}
        with native_settings("table_settings", {"width": width, **given}) as native:
            return self._table(lib.pontis_table_create, name, native)

    def open(self, name: str) -> "Table":
        return self._table(lib.pontis_table_open, name)

    def load(self, name: str, path: str | os.PathLike[str]) -> "Table":
        """Creates the table from a file, or replaces its rows if it has the file's settings."""
        return self._table(lib.pontis_table_load, name, encode(path))

    def drop(self, name: str) -> None:
        store = _held(self._handle)
        call(lib.pontis_table_drop, store.pointer, encode(name))

    def list(self) -> list[str]:
        store, pool = _held(self._handle), Pool()
        pool.close()  # so that it keeps nothing
        lease = pool.lease(RESULT, None)
        call(lib.pontis_table_list, store.pointer, lease.pointer)
        names = Result(lease).per_item("values", np.uint8).tobytes()
        return names.decode(errors="surrogateescape").split("\0")[:-1]

    def close(self) -> None:
        """Running calls finish, and later ones raise ClosedError. Tables on servers stay there."""
        self._handle = None
        for reference in self._tables.valuerefs():
            if table := reference():
                table._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """The receiver connects anew."""
        _held(self._handle)
        if not self.is_remote:
            raise InvalidError(
                "no other process can reach a store in this one: use servers, or save the table"
            )
        return _connect, (self._settings,)

    def __repr__(self) -> str:
        place = "at {zk_addr}{zk_path}".format_map(self._settings) if self.is_remote else "in this process"
        return f"<pontis.TableStore {place}{'' if self._handle else ', closed'}>"


def _connect(settings: dict[str, object]) -> TableStore:
    return TableStore(**settings)


class Table:
    """A row of `width` floats for every key. Keys may have any shape, and their rows have one more axis."""

    def __init__(self, store: TableStore, name: str, handle: _Handle) -> None:
        self.store, self.name = store, name
        self._handle: _Handle | None = handle
        self.width: int = lib.pontis_table_width(handle.pointer)
        self._kind: int = lib.pontis_table_key_kind(handle.pointer)
        self.keys: KeyKind = "ids" if self._kind == lib.PONTIS_KEYS_IDS else "integers"
        self.settings: dict[str, Any] = {
            setting: type(decode(text)) if type in (int, float) else decode(text)
            for setting, type in TableSettings.__annotations__.items()
            if (text := lib.pontis_table_setting(handle.pointer, encode(setting)))
        }
        """As create() takes them."""

    def _call(self, function: Any, *arguments: object) -> None:
        handle = _held(self._handle)
        call(function, handle.pointer, *arguments)

    def _call_on(self, function: Any, keys: NDArray[Any], *arguments: object) -> None:
        self._call(function, self._kind, native_keys(keys), keys.size, self.width, *arguments)

    def _describe(self) -> Pointer:
        counts = ffi.new(_COUNTS)
        self._call(lib.pontis_table_describe, counts, counts + 1)
        return counts

    @property
    def rows(self) -> int:
        """How many were ever written."""
        return int(self._describe()[0])

    @property
    def steps(self) -> int:
        """The number of the latest."""
        return int(self._describe()[1])

    def _pull(self, keys: NDArray[Any], written: NDArray[np.bool_] | None = None) -> NDArray[np.float32]:
        rows = np.empty((*keys.shape, self.width), np.float32)
        self._call_on(lib.pontis_table_pull, keys, rows, written)
        return rows

    def pull(self, keys: Ids) -> NDArray[np.float32]:
        """It creates no row: one that was never written reads as it would start."""
        return self._pull(checked_keys(keys, self.keys))

    def has(self, keys: Ids) -> NDArray[np.bool_]:
        """Whether each row was ever pushed to or assigned."""
        checked = checked_keys(keys, self.keys)
        written = np.empty(checked.shape, np.bool_)
        self._pull(checked, written)
        return written

    def _rows(self, keys: NDArray[Any], rows: ArrayLike, what: str) -> NDArray[np.float32]:
        try:
            array = np.asarray(rows)
        except ValueError as cause:
            raise InvalidError(f"the {what} are no array: {cause}") from None
        if array.dtype.kind not in "fiub" or np.ma.is_masked(rows):
            raise InvalidError(f"the {what} must all be real numbers, and are {array.dtype} or masked")
        shape = (*keys.shape, self.width)
        if array.shape != shape and (array.size or keys.size):
            raise InvalidError(
                f"the {what} have the shape {array.shape}, and these keys need {shape}: "
                f'the table "{self.name}" has the width {self.width}'
            )
        with np.errstate(over="ignore"):  # the library refuses what becomes infinite
            return np.ascontiguousarray(array, np.float32)

    def push(
        self, keys: Ids, gradients: ArrayLike, *, learning_rate: float | None = None, step: int | None = None
    ) -> None:
        """One step of the optimizer, after the gradients of a repeated key have been summed.

        Processes that each push their own keys of one step give it the same number, counting from 1.
        """
        checked = checked_keys(keys, self.keys)
        rows = self._rows(checked, gradients, "gradients")
        rate = None if learning_rate is None else ffi.new(_RATE, float(learning_rate))
        if step == 0:
            raise InvalidError("steps count from 1")
        number = lib.PONTIS_NEXT_STEP if step is None else unsigned(step, "step")
        try:
            self._call_on(lib.pontis_table_push, checked, rows, rate, number)
        except HandleError as overflow:  # what is out of range here is a value, and no index
            raise InvalidError(*overflow.args) from None

    def assign(self, keys: Ids, values: ArrayLike) -> None:
        """Sets rows, and leaves the optimizer's state. The last of a repeated key counts."""
        checked = checked_keys(keys, self.keys)
        self._call_on(lib.pontis_table_assign, checked, self._rows(checked, values, "values"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the settings, the rows, the optimizer's state and the steps to a path or URL."""
        self._call(lib.pontis_table_save, encode(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return TableStore.open, (self.store, self.name)

    def __repr__(self) -> str:
        return f"<pontis.Table {self.name!r}: {self.keys} to {self.width} floats>"
