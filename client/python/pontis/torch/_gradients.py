"""The gradients of an Embedding's rows, from backward() until the step.

Autograd sees one number, the anchor, in place of the rows. Its gradient is 0, or NaN if theirs is not
finite, which is how GradScaler learns of that. Its hooks tell when a backward pass accumulates gradients,
which torch.autograd.grad() does not, and when something else than our optimizer has cleared them.
"""

import warnings
import weakref
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from .._errors import InvalidError

Part: TypeAlias = tuple[NDArray[Any], NDArray[np.float32]]  # flat keys, and a row for each

MAX_PARTS = 16  # beyond this many they are summed, so that they take about a row for each key
MANY_PASSES = 1000
FLOAT_MAX = 3.4e38


def joined(parts: Sequence[Part]) -> Part:
    if len(parts) == 1:
        return parts[0]
    return np.concatenate([keys for keys, _ in parts]), np.concatenate([rows for _, rows in parts])


def compacted(parts: Sequence[Part]) -> Part:
    """Sums the rows of each key, unless few integers repeat. A push sums the rest."""
    keys, rows = joined(parts)
    if keys.dtype == object:  # sorting texts is slow
        seen: dict[str, int] = {}
        places = np.array([seen.setdefault(key, len(seen)) for key in keys.tolist()], np.int64)
        distinct = np.fromiter(seen, object, len(seen))
    elif np.count_nonzero(np.diff(np.sort(keys))) >= len(keys) * 0.75:  # far cheaper than unique()
        return keys, rows
    else:
        distinct, places = np.unique(keys, return_inverse=True)
    sums = torch.from_numpy(np.zeros((len(distinct), rows.shape[1]), np.float32))
    return distinct, sums.index_add_(0, torch.from_numpy(places), torch.from_numpy(rows)).numpy()


def is_finite(rows: NDArray[np.float32]) -> bool:
    """So is the square of any sum of them, which Adagrad and Adam keep."""
    flat = torch.from_numpy(rows.ravel())
    return float(flat.dot(flat)) * len(rows) < FLOAT_MAX


class Gradients:
    def __init__(self, name: str) -> None:
        self._name = name
        self.has_optimizer = False
        self.parts: list[Part] = []
        self._arriving: list[Part] = []  # in the backward pass that runs
        self._arrived: list[Part] = []  # in the latest one, which may not accumulate
        self._passes = self._discards = 0  # since the last step
        self._anchor: weakref.ref[Any] | None = None
        self._anchor_version = 0  # after the latest backward pass

    def watch(self, anchor: Any) -> None:
        if self._anchor is None or self._anchor() is not anchor:
            self._anchor = weakref.ref(anchor)
            anchor.register_hook(self._before_accumulating)
            anchor.register_post_accumulate_grad_hook(self._accumulate)

    def add(self, part: Part) -> None:
        self._arriving.append(part)

    def _before_accumulating(self, _: Any) -> None:
        self._arrived, self._arriving = self._arriving, []
        anchor = self._anchor() if self._anchor else None
        if self.parts and anchor is not None and anchor.grad is None:
            self.parts = []
            self._warn("were cleared before a step")

    def _accumulate(self, anchor: Any) -> None:
        self._anchor_version = anchor._version
        arrived, self._arrived = self._arrived, []
        if not self.has_optimizer:
            raise InvalidError(
                f'nothing learns the rows of "{self._name}": '
                "make a pontis.torch.EmbeddingOptimizer, or freeze them with requires_grad_(False)"
            )
        self.parts += arrived
        if len(self.parts) > MAX_PARTS:
            self.parts = [compacted(self.parts)]
        self._passes += 1
        if self._passes == MANY_PASSES:
            self._warn(f"have had {MANY_PASSES} backward passes and no step")

    def _warn(self, what: str) -> None:
        warnings.warn(f'the gradients of "{self._name}" {what}: call EmbeddingOptimizer.step()', stacklevel=3)

    def discard(self) -> None:
        """A script may skip a step on purpose, so only several in a row get a warning."""
        self._discards += bool(self.parts)
        if self.parts and self._discards == 3:
            self._warn("were cleared 3 times with no step")
        self.parts, self._arriving = [], []

    def take(self) -> list[Part]:
        parts, self.parts, self._arriving = self.parts, [], []
        self._passes = self._discards = 0
        anchor = self._anchor() if self._anchor else None
        # An optimizer that has the anchor may step and then clear it. Any other clearing may mean to discard.
        if parts and anchor is not None and anchor.grad is None and anchor._version == self._anchor_version:
            raise InvalidError(
                f'the gradients of "{self._name}" were cleared just before their step: call '
                "EmbeddingOptimizer.step() before any zero_grad(), or its own zero_grad() to discard them"
            )
        return parts

    def __reduce__(self) -> tuple[Any, ...]:
        """As with a Parameter, a copy has no gradient."""
        return Gradients, (self._name,)
