"""The C API as thinly as the tests can use it, through the package's binding. Results are dicts of copied
NumPy arrays."""

import contextlib
import functools
import importlib
import itertools
import json
import sys

import numpy as np

import harness

NODES, EDGES = 0, 1
OK, UNKNOWN, MISSING, IMPOSSIBLE = range(4)
ALL = NO_HANDLE = NEWEST = 2**64 - 1
ANY_TYPE = 2**32 - 1
ANY_SPLIT = 255
VALUE_TYPES = [np.float32, np.int64, np.int32, np.uint64, np.float32, np.uint8]
ITEM_ARRAYS = {
    "nodes": np.uint64,
    "sources": np.uint64,
    "edges": np.uint64,
    "types": np.uint32,
    "splits": np.uint8,
    "weights": np.float32,
    "times": np.int64,
}


class Error(Exception):
    """Reads "EINVAL: the message"."""


@functools.cache
def native():
    """Imported on first use, since the tests that run on a GPU's machine have neither libpontis nor cffi."""
    sys.path.insert(0, str(harness.ROOT / "client" / "python"))  # for scripts that run outside pytest
    return importlib.import_module("pontis._native")


def _function(name):
    return getattr(native().lib, f"pontis_{name}")


def get(name, *args):
    """Calls pontis_NAME."""
    return native().invoke(_function(name), *(arg.encode() if isinstance(arg, str) else arg for arg in args))


def text(name, *args):
    return native().ffi.string(get(name, *args)).decode(errors="replace")


def call(name, *args):
    """Calls a function that returns an error, and raises that."""
    if error := get(name, *args):
        code = native().CODE_NAMES[get("error_code", error)].removeprefix("PONTIS_")
        message = text("error_message", error)
        get("error_free", error)
        raise Error(f"{code}: {message}")


def call_out(name, *args):
    """Calls a function whose last parameter is `out`, and gives what it stored there."""
    out = native().ffi.new(native().ffi.typeof(_function(name)).args[-1])
    call(name, *args, out)
    return out[0]


def job(function):
    """A pontis_job, which returns an error or None."""
    return native().ffi.callback("pontis_job", lambda *args: function(*args) or native().ffi.NULL)


@contextlib.contextmanager
def made(kind, *args):
    pointer = call_out(f"{kind}_new", *args)
    try:
        yield pointer
    finally:
        get(f"{kind}_free", pointer)


def u64(values):
    return np.array(values, np.uint64)


def _copy(pointer, count, dtype):
    ffi, size = native().ffi, int(count) * np.dtype(dtype).itemsize
    return np.frombuffer(ffi.buffer(ffi.cast("void *", pointer), size), dtype).copy()


@contextlib.contextmanager
def options(excluded=None, cutoffs=None, parameters=(), **named):
    """`excluded` is (sources, targets), or (sources, targets, types). Each parameter is a list of texts."""
    with made("options") as pointer:
        for name, value in named.items():
            call("options_set", pointer, name, str(value))
        if excluded:
            types = np.array(excluded[2], np.uint32) if len(excluded) > 2 else None
            call(
                "options_exclude_edges", pointer, u64(excluded[0]), u64(excluded[1]), types, len(excluded[0])
            )
        for name in parameters:
            texts = [native().ffi.NULL if text is None else text.encode() for text in parameters[name]]
            call("options_bind", pointer, name, texts, len(texts))
        if cutoffs is not None:
            call("options_set_cutoffs", pointer, np.array(cutoffs, np.int64), len(cutoffs))
        yield pointer


def read_result(result, value_type=np.uint8):
    count, items = get("result_rows", result), get("result_items", result)
    arrays = {name: (items, dtype) for name, dtype in {**ITEM_ARRAYS, "values": value_type}.items()}
    arrays |= {"offsets": (count + 1, np.int64), "status": (count, np.uint8), "degrees": (count, np.int64)}
    return {name: _copy(at, *size) for name, size in arrays.items() if (at := get(f"result_{name}", result))}


def read_blocks(blocks):
    """Arrays of a hop have its number after their name."""
    hops = get("blocks_hops", blocks)
    sizes = np.array([get("blocks_rows", blocks, hop) for hop in range(hops + 1)])
    out = {"rows": sizes, "nodes": _copy(get("blocks_nodes", blocks), sizes[-1], np.uint64)}
    if at := get("blocks_node_seeds", blocks):
        out["node_seeds"] = _copy(at, sizes[-1], np.uint32)
    for hop in range(hops):
        offsets = out[f"offsets{hop}"] = _copy(get("blocks_offsets", blocks, hop), sizes[hop] + 1, np.int64)
        dtypes = {name: ITEM_ARRAYS[name] for name in ("edges", "types", "weights", "times")}
        dtypes |= {"neighbors": np.uint32, "coefficients": np.float32, "self_coefficients": np.float32}
        for name, dtype in dtypes.items():
            if at := get(f"blocks_{name}", blocks, hop):
                out[f"{name}{hop}"] = _copy(at, sizes[hop] if name.startswith("self") else offsets[-1], dtype)
    return out


def rows(result, name="nodes", hop=""):
    """An array of a result or of a hop, as a list for each row."""
    values, offsets = result[f"{name}{hop}"].tolist(), result[f"offsets{hop}"].tolist()
    return [values[begin:end] for begin, end in itertools.pairwise(offsets)]


def same_bytes(a, b):
    return a.keys() == b.keys() and all(a[name].tobytes() == b[name].tobytes() for name in a)


class Graph:
    def __init__(self, **settings):
        with made("conf") as conf:
            for name, value in settings.items():
                call("conf_set", conf, name, str(value))
            self.pointer = call_out("graph_open", conf)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        get("graph_close", self.pointer)

    def at(self, version=NEWEST):
        other = Graph.__new__(Graph)
        other.pointer = call_out("graph_at", self.pointer, version)
        return other

    def version(self):
        return get("graph_version", self.pointer)

    def update(self, record=None, **members):
        """Writes a record, given whole or by its members, and returns its version."""
        record = record or json.dumps({"pontis": 1, **members}).encode()
        return call_out("update", self.pointer, record, len(record))

    def _plain(self, name, *args, value_type=np.uint8):
        with made("result") as result:
            call(name, self.pointer, *args, result)
            return read_result(result, value_type)

    def _ask(self, name, *args, named):
        with options(**named) as pointer:
            return self._plain(name, *args, pointer)

    def _blocks(self, name, *args, named):
        with options(**named) as pointer, made("blocks") as blocks:
            call(name, self.pointer, *args, pointer, blocks)
            return read_blocks(blocks)

    def count(self, entity, of_type=ANY_TYPE, split=ANY_SPLIT):
        return get("graph_count", self.pointer, entity, of_type, split)

    def type_names(self, entity):
        count = get("type_count", self.pointer, entity)
        return [text("type_name", self.pointer, entity, number) for number in range(count)]

    def value_type(self, entity, name):
        for feature in range(get("feature_count", self.pointer)):
            which = self.pointer, feature
            if (get("feature_entity", *which), text("feature_name", *which)) == (entity, name):
                return VALUE_TYPES[get("feature_storage", *which)]
        return np.uint8

    def find_nodes(self, ids):
        return self._plain("find_nodes", [name.encode() for name in ids], len(ids))

    def find_numbered_nodes(self, space, ids):
        return self._plain("find_numbered_nodes", space, u64(ids), len(ids))

    def node_ids(self, nodes):
        return self._plain("node_ids", u64(nodes), len(nodes))

    def numbered_node_ids(self, nodes):
        return self._plain("numbered_node_ids", u64(nodes), len(nodes), value_type=np.uint64)

    def describe_nodes(self, nodes):
        return self._plain("describe_nodes", u64(nodes), len(nodes))

    def describe_edges(self, edges):
        return self._plain("describe_edges", u64(edges), len(edges))

    def features(self, entity, name, handles):
        value_type = self.value_type(entity, name)
        return self._plain("features", entity, name, u64(handles), len(handles), value_type=value_type)

    def locate_features(self, name, nodes, width):
        """The dense rows that it points to; None for a missing one."""
        with made("result") as result:
            call("locate_features", self.pointer, name, u64(nodes), len(nodes), result)
            found = read_result(result, np.uintp)
            assert [bool(status) for status in found["status"]] == [not at for at in found["values"]]
            return [_copy(int(at), width, np.float32).tolist() if at else None for at in found["values"]]

    def find_edges(self, sources, targets, types=None, **named):
        types = None if types is None else np.array(types, np.uint32)
        return self._ask("find_edges", u64(sources), u64(targets), types, len(sources), named=named)

    def matches(self, entity, handles, **named):
        return self._ask("matches", entity, u64(handles), len(handles), named=named)

    def sample_nodes(self, count, seed, **named):
        return self._ask("sample_nodes", count, seed, named=named)

    def sample_edges(self, count, seed, **named):
        return self._ask("sample_edges", count, seed, named=named)

    def pass_length(self, entity, **named):
        with options(**named) as pointer:
            return call_out("pass_length", self.pointer, entity, pointer)

    def pass_read(self, entity, first, count, seed, **named):
        return self._ask("pass_read", entity, first, count, seed, named=named)

    def degrees(self, nodes, **named):
        return self._ask("degrees", u64(nodes), len(nodes), named=named)

    def neighbors(self, nodes, limit=ALL, **named):
        return self._ask("neighbors", u64(nodes), len(nodes), limit, named=named)

    def sample_neighbors(self, nodes, fanout, seed, **named):
        return self._ask("sample_neighbors", u64(nodes), len(nodes), fanout, seed, named=named)

    def walk(self, starts, length, seed, **named):
        return self._ask("walk", u64(starts), len(starts), length, seed, named=named)

    def sample_negatives(self, sources, per_source, seed, **named):
        return self._ask("sample_negatives", u64(sources), len(sources), per_source, seed, named=named)

    def sample_blocks(self, seeds, fanouts, seed, **named):
        return self._blocks("sample_blocks", u64(seeds), len(seeds), fanouts, seed, named=named)

    def subgraph(self, nodes, **named):
        return self._blocks("subgraph", u64(nodes), len(nodes), named=named)

    def load(self, fanouts, seed, **named):
        """Every batch of a loader: its blocks, its `number`, and the values of each feature by name."""
        names = [name for name in named.get("features", "").split(",") if name]
        batches = []
        with options(**named) as pointer, made("loader", self.pointer, fanouts, seed, pointer) as loader:
            while batch := call_out("loader_next", loader):
                out = read_blocks(get("batch_blocks", batch)) | {"number": u64(get("batch_number", batch))}
                results = {name: get("batch_features", batch, index) for index, name in enumerate(names)}
                for name, result in (results | {"label": get("batch_labels", batch)}).items():
                    if result:
                        out[name] = read_result(result, self.value_type(NODES, name))["values"]
                batches.append(out)
        return batches


class Everywhere:
    """Several openings of one graph. Each call goes to all of them, and they must agree to the byte."""

    def __init__(self, graphs):
        self.graphs = graphs

    def __getattr__(self, name):
        def agree(a, b):
            if isinstance(a, list):
                return len(a) == len(b) and all(map(agree, a, b))
            return same_bytes(a, b) if isinstance(a, dict) else a == b

        def attempt(graph, args, named):
            try:
                return getattr(graph, name)(*args, **named)
            except Error as error:
                return error.args

        def ask(*args, **named):
            answers = {where: attempt(graph, args, named) for where, graph in self.graphs.items()}
            first = next(iter(answers.values()))
            for where, answer in answers.items():
                assert type(answer) is type(first) and agree(answer, first), (
                    f"{name} differs {where}: {answer}"
                )
            if isinstance(first, tuple):
                raise Error(*first)
            return first

        return ask
