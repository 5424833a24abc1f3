"""Work that the ranks of a process group do together. If it fails on one, it fails on all, and none hangs."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray

from .._errors import Error

Message = TypeVar("Message")
_NONE = pickle.dumps(None)


class Ranks:
    """Those of `group`, or of the default one. Without torch.distributed there is one."""

    def __init__(self, group: Any) -> None:
        self._group = group
        is_job = dist.is_available() and dist.is_initialized()
        self.rank: int = dist.get_rank(group) if is_job else 0
        self.count: int = dist.get_world_size(group) if is_job else 1

    def exchange(self, write: Callable[[], Sequence[Message]]) -> list[Message]:
        """`write` gives a message for each rank. This gives those for this one, once all have written."""
        if self.count == 1:
            return list(write())
        try:
            messages = [pickle.dumps(message) for message in write()]
        except Exception as error:
            kind = type(error) if isinstance(error, Error) else Error
            self._swap([pickle.dumps(kind(f"rank {self.rank}: {error}"))] * self.count)
            raise
        received = self._swap(messages)
        for message in received:
            if isinstance(message, Error):
                raise message
        return received

    def gather(self, work: Callable[[], Message]) -> list[Message]:
        """What `work` gave on each rank."""
        return self.exchange(lambda: [work()] * self.count)

    def all_to_all(self, sent: NDArray[Any], sent_counts: list[int], counts: list[int]) -> NDArray[Any]:
        """`sent` has the rows for each rank in turn. This gives the `counts` rows from each."""
        backend = dist.get_backend(self._group)
        device = "cuda" if "nccl" in backend and "gloo" not in backend else "cpu"
        source = torch.from_numpy(sent).to(device)
        target = source.new_empty((sum(counts), *sent.shape[1:]))
        dist.all_to_all_single(target, source, counts, sent_counts, group=self._group)
        received: NDArray[Any] = target.cpu().numpy()
        return received

    def _swap(self, messages: list[bytes]) -> list[Any]:
        """One round is enough if every rank only says None, as it does at a meeting."""
        sent_sizes, ones = [len(message) for message in messages], [1] * self.count
        has_news = any(message != _NONE for message in messages)
        sizes, news = self.all_to_all(np.array([(size, has_news) for size in sent_sizes]), ones, ones).T
        if not news.any():
            return [None] * self.count
        sent = np.frombuffer(bytearray().join(messages), np.uint8)
        received = self.all_to_all(sent, sent_sizes, sizes.tolist())
        return [pickle.loads(message.data) for message in np.split(received, sizes.cumsum()[:-1])]
