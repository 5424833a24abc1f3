"""A client of graph_predictor. urllib3 keeps the connections and sends again."""

import json
import os
import re
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeAlias, TypedDict, Unpack

import numpy as np
import urllib3
from numpy.typing import NDArray
from urllib3 import exceptions

from ._conditions import value_texts
from ._errors import (
    BY_STATUS,
    AccessError,
    ClosedError,
    DataError,
    DeadlineError,
    Error,
    InvalidError,
    UnavailableError,
)
from ._request_rows import json_cell, json_ids, json_rows

KEPT_CONNECTIONS = 64
Floats: TypeAlias = NDArray[np.float32]
File: TypeAlias = str | os.PathLike[str]
_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    **{name: partial(json_rows, name=name) for name in ("nodes", "edges", "pairs")},
    **dict.fromkeys(("ids", "exclude"), json_ids),
    **dict.fromkeys(("include_known", "heads"), bool),
    "parameters": lambda given: {name: value_texts(values) for name, values in given.items()},
    "fanouts": lambda given: ",".join(map(str, np.atleast_1d(given))),
}


class _Members(TypedDict, total=False):
    """Those of any request."""

    nodes: Any
    edges: Any
    fanouts: Any
    time: int | None


@dataclass(frozen=True, eq=False)
class _Reply:
    model: str
    graph_version: int


@dataclass(frozen=True, eq=False)
class Embeddings(_Reply):
    vectors: Floats  # [ids, width]


@dataclass(frozen=True, eq=False)
class Predictions(_Reply):
    """What the model does not predict is None."""

    classes: tuple[str, ...] | None
    probabilities: Floats | None  # [rows, classes]
    labels: NDArray[Any] | None  # [rows] of names; for several labels, [rows, classes] of booleans
    values: Floats | None  # [rows], or [rows, width]
    scores: Floats | None  # [rows]


@dataclass(frozen=True, eq=False)
class Recommendations(_Reply):
    """An array for each id that was asked about, since a list may be short."""

    items_version: int
    ids: list[NDArray[np.object_]]
    scores: list[Floats]


def _is_timeout(error: object) -> bool:
    """In urllib3 a refused connection is a kind of timeout."""
    return isinstance(error, exceptions.TimeoutError) and not isinstance(error, exceptions.NewConnectionError)


class _Retry(urllib3.Retry):
    """A timeout is final, so that the caller does not wait several times as long as it said."""

    def increment(self, *args: Any, **named: Any) -> Self:
        if _is_timeout(named.get("error")):
            raise named["error"]
        return super().increment(*args, **named)


def _tls_context(ca: File | None, cert: File | None, key: File | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca)
        if cert:
            context.load_cert_chain(cert, key)
    except OSError as error:
        files = ", ".join(str(file) for file in (ca, cert, key) if file)
        raise InvalidError(f"cannot load the files for TLS ({files}): {error}") from None
    return context


def _refusal(response: urllib3.BaseHTTPResponse) -> Error:
    try:
        message = response.json()["error"]
    except (ValueError, TypeError, KeyError):  # a proxy's page
        message = f"the server answered {response.status} {response.reason}"
    error = BY_STATUS.get(response.status, Error)(message)
    error.status = response.status
    return error


def _predictions(reply: dict[str, Any]) -> Predictions:
    rows = reply["predictions"]
    first = rows[0] if rows else {}
    classes = probabilities = labels = None
    if "probabilities" in first:
        classes = tuple(first["probabilities"])
        probabilities = np.array([[*row["probabilities"].values()] for row in rows], np.float32)
        if "label" in first:
            labels = np.array([row["label"] for row in rows], object)
        else:
            labels = np.array([[name in row["labels"] for name in classes] for row in rows])
    values, scores = (
        np.array([row[member] for row in rows], np.float32) if member in first else None
        for member in ("values" if "values" in first else "value", "score")
    )
    return Predictions(reply["model"], reply["graph_version"], classes, probabilities, labels, values, scores)


class Predictor:
    """Asks the graph_predictor at a URL, or at HOST:PORT. Threads and forked processes may share one."""

    def __init__(
        self,
        address: str,
        *,
        token: str | None = None,
        ca: File | None = None,
        cert: File | None = None,
        key: File | None = None,
        timeout: float = 30,
        retries: int = 3,
    ) -> None:
        if key and not cert:
            raise InvalidError("key needs cert")
        if not timeout > 0 or retries < 0:
            raise InvalidError("timeout must be above 0, and retries at least 0")
        if token is not None and not re.fullmatch(r"[!-~]+", token.strip()):
            raise InvalidError("a token is one word of printable ASCII")
        self._url = (address if "://" in address else f"http{'s' if ca or cert else ''}://{address}").rstrip(
            "/"
        )
        if not self._url.startswith(("https://",) if ca or cert else ("http://", "https://")):
            raise InvalidError(
                f"{address!r} must start with https://, or with http:// if there is no ca or cert"
            )
        self._settings: dict[str, Any] = {
            "headers": {"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {token.strip()}"} if token else {}),
            "ssl_context": _tls_context(ca, cert, key) if self._url.startswith("https") else None,
            "timeout": timeout,
            "maxsize": KEPT_CONNECTIONS,
        }
        # A request changes nothing, so a POST may be sent again too.
        self._retry = _Retry(
            retries,
            allowed_methods=None,
            status_forcelist=(429, 503),
            raise_on_status=False,
            backoff_factor=0.1,
            backoff_max=2,
        )
        self._pools: dict[
            int, urllib3.PoolManager
        ] = {}  # by process: a child must not read its parent's replies
        self._is_closed = False

    def embed(self, ids: Any, **members: Unpack[_Members]) -> Embeddings:
        reply = self._ask("embed", ids=ids, **members)
        vectors = np.array(reply["embeddings"] or np.empty((0, 0)), np.float32)
        return Embeddings(reply["model"], reply["graph_version"], vectors)

    def predict(
        self, ids: Any = None, *, pairs: Any = None, edge_type: str | None = None, **members: Unpack[_Members]
    ) -> Predictions:
        """A model of --task node takes `ids`, and any other `pairs`."""
        return _predictions(self._ask("predict", ids=ids, pairs=pairs, edge_type=edge_type, **members))

    def recommend(
        self,
        ids: Any,
        count: int | None = None,
        *,
        node_type: str | None = None,
        edge_type: str | None = None,
        exclude: Any = None,
        include_known: bool | None = None,
        heads: bool | None = None,
        where: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        **members: Unpack[_Members],
    ) -> Recommendations:
        types = {"node_type": node_type, "edge_type": edge_type}
        flags = {"include_known": include_known, "heads": heads}
        chosen = {"exclude": exclude, "where": where, "parameters": parameters}
        reply = self._ask("recommend", ids=ids, count=count, **chosen, **types, **flags, **members)
        return Recommendations(
            reply["model"],
            reply["graph_version"],
            reply["items_version"],
            [np.array(each["ids"], object) for each in reply["recommendations"]],
            [np.array(each["scores"], np.float32) for each in reply["recommendations"]],
        )

    def ready(self) -> bool:
        """Whether it serves now. It asks once."""
        try:
            response = self._send("GET", "/ready", None, retries=False)
        except (UnavailableError, DeadlineError):
            return False
        if response.status not in (200, 502, 503, 504):
            raise _refusal(response)
        return response.status == 200

    def close(self) -> None:
        self._is_closed = True
        self._pools.clear()  # a pool closes its connections once no call uses it

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(
        self, method: str, path: str, body: bytes | None, retries: urllib3.Retry | bool
    ) -> urllib3.BaseHTTPResponse:
        if self._is_closed:
            raise ClosedError("the predictor has been closed")
        if (pool := self._pools.get(os.getpid())) is None:
            pool = self._pools.setdefault(os.getpid(), urllib3.PoolManager(**self._settings))
        try:
            return pool.request(method, self._url + path, body=body, retries=retries, redirect=False)
        except exceptions.HTTPError as error:
            cause = error.reason if isinstance(error, exceptions.MaxRetryError) else error
            kind: type[Error] = DeadlineError if _is_timeout(cause) else UnavailableError
            if isinstance(cause, exceptions.LocationValueError):
                kind = InvalidError
            elif isinstance(cause, exceptions.SSLError) and not isinstance(cause.args[0], ssl.SSLEOFError):
                kind = AccessError
            raise kind(f"{self._url}: {cause}") from None

    def _ask(self, endpoint: str, **members: Any) -> dict[str, Any]:
        request = {
            name: _CONVERTERS.get(name, json_cell)(value)
            for name, value in members.items()
            if value is not None
        }
        response = self._send("POST", f"/v1/{endpoint}", json.dumps(request).encode(), self._retry)
        if response.status != 200:
            raise _refusal(response)
        try:
            return dict(response.json())
        except (ValueError, TypeError):
            raise DataError(f"{self._url} gave no JSON object: is it a graph_predictor?") from None
