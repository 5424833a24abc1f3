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
from ._embedding import Embedding
from ._gradients import Part, is_finite, joined, summed
from ._ranks import Ranks


class _Share(NamedTuple):
    """What one rank sends another about one table."""

    part: Part | None  # None if the sender has no gradient
    learning_rate: float
    step: int | None  # from rank 0, if the ranks share the table


def _owners(keys: NDArray[Any], ranks: int) -> NDArray[Any]:
    if keys.dtype == object:
        keys = np.array([zlib.crc32(key.encode(errors="surrogateescape")) for key in keys], np.uint64)
    return keys % np.uint64(ranks)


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
        ranks = Ranks(self._group)
        messages = ranks.exchange(lambda: self._messages(ranks))
        if all(messages):
            ranks.gather(lambda: self._push(messages))
        return loss

    def _messages(self, ranks: Ranks) -> list[tuple[_Share, ...]]:
        """For each rank, its share of each table. They are empty if GradScaler skips this step."""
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
        tables = zip(self._embeddings, taken, self._rates(), strict=True)
        return list(zip(*(self._shares(ranks, *table, divisor) for table in tables), strict=True))

    @staticmethod
    def _shares(
        ranks: Ranks, embedding: Embedding, parts: list[Part], rate: float, divisor: float
    ) -> list[_Share]:
        table = embedding.table
        is_shared = ranks.count > 1 and table.store.is_remote
        step = table.steps + 1 if is_shared and ranks.rank == 0 else None
        if not parts:
            return [_Share(None, rate, step)] * ranks.count
        keys, rows = summed(parts) if ranks.count > 1 else joined(parts)
        if divisor != 1:
            rows /= np.float32(divisor)
        if not is_finite(rows):
            raise InvalidError(
                f'a gradient of "{table.name}" is not finite, or its square is not. No row has changed'
            )
        if not is_shared:
            return [_Share((keys, rows), rate, step)] * ranks.count
        owners = _owners(keys, ranks.count)
        return [
            _Share((keys[own], rows[own]), rate, step) for own in (owners == r for r in range(ranks.count))
        ]

    def _push(self, messages: list[tuple[_Share, ...]]) -> None:
        if len({tuple(share.learning_rate for share in message) for message in messages}) > 1:
            raise MismatchError("the ranks have different learning rates. No row has changed")
        for embedding, shares in zip(self._embeddings, zip(*messages, strict=True), strict=True):
            if parts := [share.part for share in shares if share.part is not None]:
                embedding.table.push(
                    *joined(parts), learning_rate=shares[0].learning_rate, step=shares[0].step
                )
