"""Work that the ranks of a process group do together. If it fails on one, it fails on all, and none hangs."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist

from .._errors import Error

Message = TypeVar("Message")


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
            messages = [pickle.dumps(message, pickle.HIGHEST_PROTOCOL) for message in write()]
        except Exception as error:
            kind = type(error) if isinstance(error, Error) else Error
            self._all_to_all([pickle.dumps(kind(f"rank {self.rank}: {error}"))] * self.count)
            raise
        received = [pickle.loads(message) for message in self._all_to_all(messages)]
        for message in received:
            if isinstance(message, Error):
                raise message
        return received

    def gather(self, work: Callable[[], Message]) -> list[Message]:
        """What `work` gave on each rank."""
        return self.exchange(lambda: [work()] * self.count)

    def _all_to_all(self, messages: list[bytes]) -> list[Any]:
        backend = dist.get_backend(self._group)
        device = "cuda" if "nccl" in backend and "gloo" not in backend else "cpu"
        sent_sizes = [len(message) for message in messages]
        sizes = torch.empty(self.count, dtype=torch.int64, device=device)
        dist.all_to_all_single(sizes, torch.tensor(sent_sizes, device=device), group=self._group)
        sizes = sizes.tolist()
        sent = torch.frombuffer(bytearray().join(messages), dtype=torch.uint8).to(device)
        received = torch.empty(sum(sizes), dtype=torch.uint8, device=device)
        dist.all_to_all_single(received, sent, sizes, sent_sizes, group=self._group)
        return np.split(received.cpu().numpy(), np.cumsum(sizes)[:-1])
