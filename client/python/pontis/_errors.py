"""The exceptions. Each is also the built-in one that Python programs expect."""

from typing import Any


class Error(Exception):
    """Anything that Pontis raises."""

    status: int | None = None  # of HTTP, if graph_predictor gave the error


class _RowError(Error):
    """The call worked, but some rows have no answer. `positions` are theirs in the request."""

    def __init__(self, message: str, positions: Any = ()) -> None:
        super().__init__(message)
        self.positions = positions

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would quote it


class UnknownIdError(_RowError, KeyError):
    """The graph has no node with that id."""


class MissingValueError(_RowError, LookupError):
    """The node or edge has no such value."""


class ImpossibleError(_RowError):
    """No strict negative exists for that source."""


class InvalidError(Error, ValueError):
    """A wrong argument or option, or use after fork()."""


class ClosedError(Error, ValueError):
    """The graph, loader or store has been closed."""


class NotFoundError(Error, LookupError):
    """No such file, type or feature, or nothing to draw."""


class HandleError(Error, IndexError):
    """A handle that the graph does not have, or an index outside an Embedding."""


class OutOfMemoryError(Error, MemoryError):
    """The library could not allocate."""


class StorageError(Error, OSError):
    """The operating system or the store refused."""


class DataError(Error):
    """A file or message is malformed or damaged."""


class UnavailableError(Error, ConnectionError):
    """A shard has no server that answers."""


class BusyError(UnavailableError):
    """A shard's servers had too much in flight for all of call_timeout."""


class DeadlineError(Error, TimeoutError):
    """A deadline passed."""


class AccessError(Error, PermissionError):
    """A predictor refused the token or the certificate, or its own is not trusted."""


class MismatchError(Error):
    """Another build of the graph, or another shard or version."""


class LimitError(Error):
    """More than a stated limit allows."""


class UnsupportedError(Error):
    """This version cannot do that."""


class BuildError(Error):
    """graph_partition refused the input, or failed."""


BY_STATUS: dict[int, type[Error]] = {
    **dict.fromkeys((400, 405, 415, 422), InvalidError),
    **dict.fromkeys((401, 403), AccessError),
    404: NotFoundError,
    413: LimitError,
    429: BusyError,
    **dict.fromkeys((502, 503, 504), UnavailableError),
}

BY_CODE: dict[str, type[Error]] = {
    "PONTIS_EINVAL": InvalidError,
    "PONTIS_ENOTFOUND": NotFoundError,
    "PONTIS_ERANGE": HandleError,
    "PONTIS_ENOMEM": OutOfMemoryError,
    "PONTIS_EIO": StorageError,
    "PONTIS_EDATA": DataError,
    "PONTIS_EUNAVAILABLE": UnavailableError,
    "PONTIS_ETIMEOUT": DeadlineError,
    "PONTIS_EMISMATCH": MismatchError,
    "PONTIS_ELIMIT": LimitError,
    "PONTIS_EUNSUPPORTED": UnsupportedError,
    "PONTIS_EBUSY": BusyError,
}
