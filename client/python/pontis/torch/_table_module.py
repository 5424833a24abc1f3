"""A module whose rows are in a table, and how they get into state_dict(), files and copies."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._errors import InvalidError, MismatchError
from .._table_keys import checked_keys
from .._table_store import Table, TableSettings, TableStore
from ._ranks import Ranks

UNNAMED = "embedding"


def as_rows(tensor: Any, copy: bool = False) -> NDArray[np.float32]:
    rows: NDArray[np.float32] = tensor.detach().to("cpu", torch.float32, copy=copy).numpy()
    return rows


@contextmanager
def _as_file(saved: NDArray[np.uint8]) -> Iterator[str]:
    with tempfile.NamedTemporaryFile() as file:
        saved.tofile(file.name)
        yield file.name


class TableModule(torch.nn.Module):  # type: ignore[misc]
    def __init__(
        self,
        width: int,
        store: TableStore | None,
        name: str | None,
        persistent: bool,
        process_group: Any,
        settings: TableSettings,
    ) -> None:
        super().__init__()
        if store is not None and name is None:
            raise InvalidError("a table in a store needs a name")
        self.persistent, self.process_group, self._has_own_store = persistent, process_group, store is None
        self.table: Table = (store or TableStore()).create(
            UNNAMED if name is None else name, width, **settings
        )

    def _keys(self, keys: Any) -> NDArray[Any]:
        def on_cpu(given: Any) -> Any:
            if isinstance(given, dict):
                return {type: on_cpu(ids) for type, ids in given.items()}
            if not torch.is_tensor(given):
                return given
            return as_rows(given) if given.is_floating_point() else given.cpu()

        return checked_keys(on_cpu(keys), self.table.keys)

    def _write_once(self, write: Callable[[], None]) -> None:
        """Servers get the rows from rank 0, between two meetings. Without them each rank has a copy."""
        if not self.table.store.is_remote:
            write()
            return
        ranks = Ranks(self.process_group)
        ranks.gather(lambda: None)
        ranks.gather(write if ranks.rank == 0 else lambda: None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the rows and the optimizer's state to a path or URL. One rank is enough."""
        self.table.save(path)

    def load(self, path: str | os.PathLike[str]) -> None:
        """Replaces the rows and the optimizer's state. Every rank calls it."""
        self._write_once(lambda: self._load(path))

    def _load(self, path: str | os.PathLike[str]) -> None:
        old = self.table
        try:
            old.store.load(old.name, path)
        except MismatchError:
            if not self._has_own_store:
                raise
            new = TableStore().load(old.name, path)  # its seed may have been drawn in another run
            if (new.width, new.settings | {"seed": 0}) != (old.width, old.settings | {"seed": 0}):
                raise
            self.table = new

    def _to_bytes(self) -> NDArray[np.uint8]:
        with tempfile.TemporaryDirectory() as folder:
            self.table.save(Path(folder, "table"))
            return np.fromfile(Path(folder, "table"), np.uint8)

    def _from_bytes(self, saved: NDArray[np.uint8]) -> None:
        with _as_file(saved) as path:
            self._load(path)

    def get_extra_state(self) -> Any:
        """The table's file, as a tensor, which torch.load() takes with weights_only."""
        return torch.from_numpy(self._to_bytes() if self.persistent else np.empty(0, np.uint8))

    def set_extra_state(self, state: Any) -> None:
        if len(state):
            self._write_once(lambda: self._from_bytes(state.cpu().numpy()))
        elif self.persistent:
            raise InvalidError(
                f'this state has no rows for "{self.table.name}": it was saved with persistent=False'
            )

    def __getstate__(self) -> dict[str, Any]:
        """A copy has rows of its own."""
        if self.table.store.is_remote:
            raise InvalidError(
                f'the rows of "{self.table.name}" are on servers, so the module cannot be copied or pickled: '
                "use state_dict(), or make the module anew in each process"
            )
        state: dict[str, Any] = super().__getstate__()
        return state | {"table": (self.table.name, torch.from_numpy(self._to_bytes()))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        name, saved = state["table"]
        with _as_file(saved.cpu().numpy()) as path:
            table = TableStore().load(name, path)
        super().__setstate__(state | {"table": table, "_has_own_store": True})
