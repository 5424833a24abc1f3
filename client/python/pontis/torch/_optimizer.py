"""Steps the tables of a model's Embeddings.

Adagrad and Adam are not linear, so a row must get its whole gradient in one push. The ranks therefore send
each key's gradient to the one rank that pushes that key, or without servers to all. That exchange comes after
every rank's pulls, and a second one before any rank's next.
"""

import math
import zlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from .._errors import InvalidError, MismatchError
from .._table_store import Table
from ._embedding import Embedding
from ._gradients import Part, compacted, is_finite, joined
from ._ranks import Ranks


class _Share(NamedTuple):
    """What one rank tells another about one table."""

    keys: NDArray[Any] | None  # None if the sender has no gradient
    counts: list[int]  # of the rows that it sends to each rank
    learning_rate: float
    step: int | None  # from rank 0, if the ranks share the table


def _owners(keys: NDArray[Any], ranks: int) -> NDArray[Any]:
    if keys.dtype == object:
        keys = np.array([zlib.crc32(key.encode(errors="surrogateescape")) for key in keys], np.uint64)
    return np.asarray(keys % np.uint64(ranks))


def _deal(
    table: Table, parts: list[Part], ranks: int, divisor: float
) -> tuple[list[Any], NDArray[np.float32]]:
    """The keys for each rank, and their rows end to end."""
    if not parts:
        return [None] * ranks, np.empty((0, table.width), np.float32)
    keys, rows = compacted(parts) if ranks > 1 else joined(parts)
    if divisor != 1:
        rows *= np.float32(1 / divisor)
    if not is_finite(rows):
        raise InvalidError(f'a gradient of "{table.name}" is not finite, or is too large. No row has changed')
    if ranks == 1:
        return [keys], rows
    if not table.store.is_remote:
        return [keys] * ranks, np.tile(rows, (ranks, 1))
    owners = _owners(keys, ranks)
    places = [np.flatnonzero(owners == rank) for rank in range(ranks)]
    return [keys[own] for own in places], rows.take(np.concatenate(places), axis=0)


class EmbeddingOptimizer(torch.optim.Optimizer):  # type: ignore[misc]
    """Steps every Embedding in `modules` by its table's own rule. Each has a group in `param_groups`.

    `lr` is the tables' own unless given. Every rank makes one, and calls step() equally often.
    """

    _step_supports_amp_scaling = True  # GradScaler then leaves unscaling and skipping to step()

    def __init__(self, modules: Any, lr: float | None = None) -> None:
        given = (
            list(modules)
            if isinstance(modules, Iterable) and not isinstance(modules, torch.nn.Module)
            else [modules]
        )
        if not all(isinstance(module, torch.nn.Module) for module in given):
            raise InvalidError(
                "EmbeddingOptimizer takes a model or a list of modules, and not their parameters"
            )
        self._embeddings = [
            module for module in torch.nn.ModuleList(given).modules() if isinstance(module, Embedding)
        ]
        if not self._embeddings:
            raise InvalidError("these modules have no pontis.torch.Embedding")
        self._group = self._embeddings[0].process_group
        if any(embedding.process_group is not self._group for embedding in self._embeddings):
            raise InvalidError("Embeddings of different process groups need an optimizer each")
        tables = [embedding.table for embedding in self._embeddings]
        if len({(repr(t.store) if t.store.is_remote else t.store, t.name) for t in tables}) < len(tables):
            raise InvalidError("two of these Embeddings have one table: use one module in both places")
        groups = []
        for embedding, table in zip(self._embeddings, tables, strict=True):
            if table.settings["optimizer"] == "none":
                raise InvalidError(f'the table "{table.name}" has no optimizer')
            groups.append(
                {"params": [embedding.anchor], "lr": table.settings["learning_rate"] if lr is None else lr}
            )
            embedding._gradients.has_optimizer = True
        super().__init__(groups, {"lr": groups[0]["lr"]})
        self._rates()
        self._rank_count = Ranks(self._group).count
        if self._rank_count > 1:
            self._agree()

    def _agree(self) -> None:
        """Copies start as rank 0's, as the parameters of DistributedDataParallel do."""
        ranks, tables = Ranks(self._group), [embedding.table for embedding in self._embeddings]
        own = [
            (t.name, t.width, t.settings | {"seed": 0}, t.store.is_remote and t.store._settings["zk_path"])
            for t in tables
        ]
        if any(other != own for other in ranks.gather(lambda: own)):
            raise MismatchError(f"the ranks have different tables, and this one has {own}")
        for embedding in self._embeddings:
            if not embedding.table.store.is_remote:
                self._broadcast(ranks, embedding)

    @staticmethod
    def _broadcast(ranks: Ranks, embedding: Embedding) -> None:
        saved = ranks.gather(lambda: embedding._to_bytes() if ranks.rank == 0 else np.empty(0, np.uint8))[0]
        ranks.gather(lambda: embedding._from_bytes(saved) if ranks.rank else None)

    def _rates(self) -> list[float]:
        rates = [float(group["lr"]) for group in self.param_groups]
        if len(rates) != len(self._embeddings):
            raise InvalidError("other parameters need an optimizer of torch.optim")
        if not all(0 <= rate < math.inf for rate in rates):
            raise InvalidError(f"a learning rate must be finite and not negative, and these are {rates}")
        return rates

    def zero_grad(self, set_to_none: bool = True) -> None:
        for embedding in self._embeddings:
            embedding._gradients.discard()
        super().zero_grad(set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """It uses the gradients up. If one is not finite, it raises on every rank, and changes no row."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        ranks, sent = Ranks(self._group), list[NDArray[np.float32]]()
        messages = ranks.exchange(lambda: self._messages(ranks, sent))
        if not all(messages):
            return loss
        if len({tuple(share.learning_rate for share in message) for message in messages}) > 1:
            raise MismatchError("the ranks have different learning rates. No row has changed")
        pushes = []
        for embedding, rows, shares in zip(self._embeddings, sent, zip(*messages, strict=True), strict=True):
            if keys := [share.keys for share in shares if share.keys is not None]:
                if ranks.count > 1:
                    counts = [0 if share.keys is None else len(share.keys) for share in shares]
                    rows = ranks.all_to_all(rows, shares[ranks.rank].counts, counts)
                pushes.append((embedding.table, np.concatenate(keys), rows, shares[0]))

        def push() -> None:
            for table, keys, rows, share in pushes:
                table.push(keys, rows, learning_rate=share.learning_rate, step=share.step)

        ranks.gather(push)
        return loss

    def _messages(self, ranks: Ranks, sent: list[NDArray[np.float32]]) -> list[tuple[_Share, ...]]:
        """For each rank, its share of each table, or none if GradScaler skips. `sent` gets their rows."""
        taken = [embedding._gradients.take() for embedding in self._embeddings]
        if ranks.count != self._rank_count:
            raise InvalidError("make the EmbeddingOptimizer after init_process_group()")
        divisor = float(ranks.count)
        if hasattr(self, "found_inf"):
            if self.grad_scale is None:
                raise InvalidError(
                    "GradScaler.unscale_() cannot reach a table's gradients: leave it to step()"
                )
            if self.found_inf:
                return [()] * ranks.count
            divisor *= float(self.grad_scale)
        shares = []
        for embedding, parts, rate in zip(self._embeddings, taken, self._rates(), strict=True):
            table = embedding.table
            is_first_of_many = ranks.count > 1 and ranks.rank == 0
            step = table.steps + 1 if is_first_of_many and table.store.is_remote else None
            keys, rows = _deal(table, parts, ranks.count, divisor)
            counts = [0 if own is None else len(own) for own in keys]
            shares.append([_Share(own, counts, rate, step) for own in keys])
            sent.append(rows)
        return list(zip(*shares, strict=True))
