"""Historical embeddings, as in GNNAutoScale (Fey, Lenssen, Weichert and Leskovec, 2021)."""

import warnings
from typing import Any

import torch

from .._errors import InvalidError
from .._table_keys import KeyKind
from .._table_store import TableStore
from ._ranks import Ranks
from ._table_module import TableModule, as_rows


class History(TableModule):
    """What one layer last gave for each node, or zeros. With one between each two layers, a deep model needs
    only batches of one hop."""

    def __init__(
        self,
        embedding_dim: int,
        *,
        store: TableStore | None = None,
        name: str | None = None,
        keys: KeyKind = "integers",
        persistent: bool = True,
        process_group: Any = None,
    ) -> None:
        name = "history" if name is None and store is None else name
        super().__init__(
            embedding_dim, store, name, persistent, process_group, {"keys": keys, "optimizer": "none"}
        )

    def push(self, rows: Any, keys: Any) -> None:
        if not self.table.store.is_remote and Ranks(self.process_group).count > 1:
            warnings.warn("without servers, a History lacks the rows that other ranks push", stacklevel=2)
        self.table.assign(self._keys(keys), as_rows(rows))

    def pull(self, keys: Any) -> Any:
        """As float32, on the device of `keys`."""
        rows = torch.from_numpy(self.table._pull(self._keys(keys)))
        return rows.to(keys.device) if torch.is_tensor(keys) else rows

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, rows: Any, keys: Any, batch_size: int) -> Any:
        """Stores the first `batch_size` rows, which keep their gradients. The others become the stored ones.

        `keys` are those of all the batch's nodes. `rows` may end after the seeds.
        """
        keys = self._keys(keys)
        if keys.ndim != 1 or not 0 <= batch_size <= len(keys) or len(rows) not in (batch_size, len(keys)):
            raise InvalidError(
                f"keys of the shape {keys.shape} do not go with {len(rows)} rows and {batch_size} seeds"
            )
        self.push(rows[:batch_size], keys[:batch_size])
        return torch.cat([rows[:batch_size], self.pull(keys[batch_size:]).to(rows)])

    def extra_repr(self) -> str:
        return f"{self.table.width}, name={self.table.name!r}"
