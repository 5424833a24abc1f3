"""torch.nn.Embedding over a table."""

import math
import operator
import zlib
from typing import Any, Self, Unpack

import numpy as np
import torch
from numpy.typing import NDArray

from .._errors import HandleError, InvalidError
from .._table_store import TableSettings, TableStore
from ._gradients import Gradients, is_finite
from ._table_module import TableModule, as_rows

ASSIGNED_FLOATS = 1 << 22  # in one call, far below its limit


class _Lookup(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, anchor: Any, embedding: "Embedding", keys: NDArray[Any], device: Any) -> Any:
        context.embedding, context.keys = embedding, keys.flatten()  # a copy: the caller may reuse its own
        return embedding._look_up(keys, device)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
        embedding, keys = context.embedding, context.keys
        rows = as_rows(gradient, copy=True).reshape(-1, embedding.embedding_dim)
        if embedding._padding is not None:
            kept = keys != embedding._padding
            keys, rows = keys[kept], rows[kept]
        embedding._gradients.add((keys, rows))
        return torch.full_like(embedding.anchor, 0 if is_finite(rows) else math.nan), None, None, None


class Embedding(TableModule):
    """Like torch.nn.Embedding(sparse=True), with its rows in a table. An EmbeddingOptimizer steps it.

    Without `num_embeddings`, any key has a row. With keys="ids" it takes nodes' ids. Without a `store`, the
    rows are in this process. `settings` are those of TableStore.create(), and the optimizer is Adam unless
    they name another.
    """

    def __init__(
        self,
        num_embeddings: int | None,
        embedding_dim: int,
        padding_idx: int | str | None = None,
        *,
        store: TableStore | None = None,
        name: str | None = None,
        persistent: bool = True,
        process_group: Any = None,
        sparse: bool = True,
        device: Any = None,
        dtype: Any = None,
        **settings: Unpack[TableSettings],
    ) -> None:
        if not sparse:
            raise InvalidError("a step changes only the rows that were looked up, as with sparse=True")
        if num_embeddings is not None:
            if operator.index(num_embeddings) < 0 or settings.get("keys") == "ids":
                raise InvalidError(f"num_embeddings is a count, or None for ids, and is {num_embeddings}")
            if padding_idx is not None:
                if isinstance(padding_idx, str) or not -num_embeddings <= padding_idx < num_embeddings:
                    raise InvalidError(f"padding_idx must be within num_embeddings, and is {padding_idx!r}")
                padding_idx %= num_embeddings
        settings.setdefault("optimizer", "adam")
        if "seed" not in settings and settings.get("init") != "zero":
            # A name must give every rank and every later run the same settings.
            settings["seed"] = (
                int(torch.randint(2**31, (), device="cpu")) if name is None else zlib.crc32(name.encode())
            )
        super().__init__(embedding_dim, store, name, persistent, process_group, settings)
        self.num_embeddings, self.embedding_dim, self.padding_idx = (
            num_embeddings,
            self.table.width,
            padding_idx,
        )
        self._padding = None if padding_idx is None else self._keys([padding_idx])
        self._gradients = Gradients(self.table.name)
        self.anchor = torch.nn.Parameter(torch.zeros(1, device=device, dtype=dtype))
        """Stands for the rows in autograd, and has their device, dtype and requires_grad. It is not used."""

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Any,
        freeze: bool = True,
        padding_idx: int | str | None = None,
        *,
        ids: Any = None,
        **options: Any,
    ) -> Self:
        """Row i belongs to the key i, or to ids[i]. Every rank calls it."""
        embeddings = torch.as_tensor(embeddings)
        if embeddings.dim() != 2 or not embeddings.is_floating_point():
            raise InvalidError(
                f"embeddings must be a matrix of floats, not {embeddings.dtype} {embeddings.shape}"
            )
        count, width = embeddings.shape
        usual = {
            "device": embeddings.device,
            "dtype": embeddings.dtype,
            "keys": "integers" if ids is None else "ids",
        }
        module = cls(count if ids is None else None, width, padding_idx, **(usual | options))

        def assign() -> None:
            keys, at_once = (
                module._keys(np.arange(count) if ids is None else ids),
                max(ASSIGNED_FLOATS // width, 1),
            )
            if keys.shape != (count,):
                raise InvalidError(f"there are {count} rows, and the ids have the shape {keys.shape}")
            for first in range(0, count, at_once):
                module.table.assign(
                    keys[first : first + at_once], as_rows(embeddings[first : first + at_once])
                )

        module._write_once(assign)
        module.requires_grad_(not freeze)
        return module

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, input: Any) -> Any:
        """The rows come on the device of `input`, or if that is the CPU, on the module's."""
        try:
            keys = self._keys(input)
        except InvalidError:
            if self.num_embeddings is not None and getattr(input, "dtype", None) in (
                torch.int32,
                torch.int64,
            ):
                raise HandleError(f"the index {int(input.min())} is negative") from None
            raise
        if self.num_embeddings is not None and keys.size and int(keys.max()) >= self.num_embeddings:
            raise HandleError(f"the index {keys.max()} is not below num_embeddings, {self.num_embeddings}")
        device = input.device if torch.is_tensor(input) and input.device.type != "cpu" else self.anchor.device
        if not (torch.is_grad_enabled() and self.anchor.requires_grad):
            return self._look_up(keys, device)
        self._gradients.watch(self.anchor)
        return _Lookup.apply(self.anchor, self, keys, device)

    def _look_up(self, keys: NDArray[Any], device: Any) -> Any:
        if self._padding is None:
            rows = self.table._pull(keys)
        else:
            written = np.empty(keys.shape, np.bool_)
            rows = self.table._pull(keys, written)
            rows[(keys == self._padding).reshape(keys.shape) & ~written] = 0
        return torch.from_numpy(rows).to(device, self.anchor.dtype)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx!r}"
        table = f"name={self.table.name!r}, optimizer={self.table.settings['optimizer']!r}"
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}, {table}"
