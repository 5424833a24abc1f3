"""<pontis/table.h> as thinly as the tests can use it, a NumPy model of a table, and servers of tables."""

import contextlib
import functools
import struct

import numpy as np

import capi
import harness
import monitoring
import znodes
from wire import field, varint

HEADER = struct.Struct("<8sQ80sQQQ")


@functools.cache
def native():
    folder = harness.ROOT / "client/include/pontis"
    headers = (folder / "pontis.h").read_text() + (folder / "table.h").read_text()
    return capi.native().load(harness.BUILD / "lib/libpontis.so", headers)


def get(name, *args):
    ffi, lib = native()
    function = getattr(lib, f"pontis_{name}")

    def to_c(kind, arg):
        if isinstance(arg, np.ndarray):
            return ffi.cast(kind, arg.ctypes.data)
        return ffi.NULL if arg is None else arg.encode() if isinstance(arg, str) else arg

    return function(*map(to_c, ffi.typeof(function).args, args))


def call(name, *args):
    if error := get(name, *args):
        code = capi.native().CODE_NAMES[get("error_code", error)].removeprefix("PONTIS_")
        message = native()[0].string(get("error_message", error)).decode()
        get("error_free", error)
        raise capi.Error(f"{code}: {message}")


def call_out(name, *args):
    ffi, lib = native()
    out = ffi.new(ffi.typeof(getattr(lib, f"pontis_{name}")).args[-1])
    call(name, *args, out)
    return out[0]


@contextlib.contextmanager
def made(kind, **named):
    pointer = call_out(f"{kind}_new")
    try:
        for name, value in named.items():
            call(f"{kind}_set", pointer, name, str(value))
        yield pointer
    finally:
        get(f"{kind}_free", pointer)


class Table:
    def __init__(self, pointer):
        self.pointer, self.width = pointer, get("table_width", pointer)

    def _call(self, name, keys, rows, *rest):
        ffi, are_ids = native()[0], len(keys) > 0 and isinstance(keys[0], str)
        texts = [ffi.new("char[]", key.encode()) for key in keys] if are_ids else []
        kind = int(are_ids) if len(keys) else get("table_key_kind", self.pointer)
        given = ffi.new("char *[]", texts) if are_ids else capi.u64(keys)
        call(name, self.pointer, kind, given, len(keys), rows.shape[1], rows, *rest)

    def pull_written(self, keys):
        values, written = np.empty((len(keys), self.width), np.float32), np.empty(len(keys), bool)
        self._call("table_pull", keys, values, written)
        return values, written

    def pull(self, keys):
        return self.pull_written(keys)[0]

    def push(self, keys, gradients, rate=None, step=0):
        rate = None if rate is None else np.array([rate], float)
        self._call("table_push", keys, np.ascontiguousarray(gradients, np.float32), rate, step)

    def assign(self, keys, values):
        self._call("table_assign", keys, np.ascontiguousarray(values, np.float32))

    def describe(self):
        """Its rows and its steps."""
        counts = np.zeros(2, np.uint64)
        call("table_describe", self.pointer, counts[:1], counts[1:])
        return tuple(counts.tolist())

    def save(self, path):
        call("table_save", self.pointer, str(path))


class Store:
    def __init__(self, **conf):
        with made("conf", **conf) as pointer:
            self.pointer, self._tables = call_out("table_store_open", pointer), []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for table in self._tables:
            get("table_close", table)
        get("table_store_close", self.pointer)

    def _table(self, how, *args):
        self._tables.append(pointer := call_out(f"table_{how}", self.pointer, *args))
        return Table(pointer)

    def create(self, name, **settings):
        with made("table_settings", **settings) as pointer:
            return self._table("create", name, pointer)

    def open(self, name):
        return self._table("open", name)

    def load(self, name, path):
        return self._table("load", name, str(path))

    def drop(self, name):
        call("table_drop", self.pointer, name)

    def names(self):
        with made("result") as result:
            call("table_list", self.pointer, result)
            ffi, offsets = native()[0], get("result_offsets", result)
            text = ffi.cast("char *", get("result_values", result))
            return [ffi.string(text + offsets[i]).decode() for i in range(get("result_rows", result))]


class Model:
    """torch.optim's SGD, Adagrad and SparseAdam, in float64, over rows that are numbered from 0."""

    def __init__(
        self, values, optimizer, learning_rate, beta1=0.9, beta2=0.999, initial_accumulator=0, eps=None
    ):
        self.values, self.optimizer, self.rate, self.betas = (
            values.astype(float),
            optimizer,
            learning_rate,
            (beta1, beta2),
        )
        self.mean, self.square = np.zeros(values.shape), np.full(values.shape, float(initial_accumulator))
        self.eps, self.steps = eps or (1e-8 if optimizer == "adam" else 1e-10), 0

    def push(self, rows, gradients, rate=None):
        summed = np.zeros(self.values.shape)
        np.add.at(summed, rows, gradients)
        rows, rate, (beta1, beta2) = np.unique(rows), self.rate if rate is None else rate, self.betas
        move, self.steps = summed[rows], self.steps + 1
        if self.optimizer == "adagrad":
            self.square[rows] += move**2
            move = move / (np.sqrt(self.square[rows]) + self.eps)
        if self.optimizer == "adam":
            self.mean[rows] = beta1 * self.mean[rows] + (1 - beta1) * move
            self.square[rows] = beta2 * self.square[rows] + (1 - beta2) * move**2
            rate *= np.sqrt(1 - beta2**self.steps) / (1 - beta1**self.steps)
            move = self.mean[rows] / (np.sqrt(self.square[rows]) + self.eps)
        self.values[rows] -= rate * move


def read_file(path, floats):
    """The steps of a saved table, and its rows by key, as docs/internals/tables.md describes them."""
    data = path.read_bytes()
    *_, steps, count, _ = HEADER.unpack_from(data)
    rows = np.frombuffer(
        data[HEADER.size : -8], [("key", "<u8"), ("stamp", "<u8"), ("values", "<f4", (floats + floats % 2,))]
    )
    assert len(rows) == count
    return steps, rows[np.argsort(rows["key"])]


SAMPLES = {  # of tests/compat
    "adam": {"keys": "ids", "optimizer": "adam", "learning_rate": 0.1, "seed": 7},
    "adagrad": {"optimizer": "adagrad", "initial_accumulator": 0.5, "init": "uniform"},
    "history": {},
}


def sample_keys(name):
    return [f"user:{i}" for i in range(8)] if "keys" in SAMPLES[name] else list(range(8))


def go_on(table, name):
    """A sample's rows after one more step. Some were saved, and some start only now."""
    if "optimizer" in SAMPLES[name]:
        table.push(sample_keys(name)[2:6], np.ones((4, 3)))
    return table.pull(sample_keys(name))


def fixed(number, layout, value):
    """A double, or a fixed64."""
    return varint(number << 3 | 1) + struct.pack(layout, value)


class Servers:
    """Servers of tables, which start at once."""

    def __init__(self, start, cleanup, zk_args, count, *args):
        self._start, self._cleanup, self.count = start, cleanup, count
        self.args = [*zk_args, f"--ps_num={count}", "--threads=2", monitoring.HTTP, *args]
        self.conf, self._sequence = {"zk_addr": zk_args[1], "zk_path": zk_args[3]}, 0
        self.all = [start("graph_ps", *self.args, f"--task_index={index}") for index in range(count)]

    def store(self, **conf):
        return self._cleanup.enter_context(Store(**self.conf, **conf))

    def restart(self, index):
        self.all[index].kill()
        self.all[index] = self._start("graph_ps", *self.args, f"--task_index={index}")

    def total(self, metric):
        return sum(monitoring.Metrics(server)(metric) for server in self.all)

    def await_backups(self):
        def are_whole():
            counts = [
                self.total(f"pontis_ps_{name}")
                for name in ("primary_groups", "backup_groups", "groups_without_backup")
            ]
            return counts == [self.count, self.count, 0]

        harness.wait_until(are_whole, "every group to have its backup")

    def call(self, group, method, table, rows=b""):
        """By hand, to the group's home. `table` has the fields of a TableCall."""
        listed = [entry for node, entry in znodes.entries(*self.conf.values()).items() if "/slices/" in node]
        incarnation = max(entry["incarnation"] for entry in listed if entry["index"] == group)
        self._sequence += 1
        head = field(2, 1) + field(3, 2) + field(5, incarnation) + field(6, self._sequence) + field(15, group)
        with monitoring.dial(self.all[group]) as channel:
            request = head + field(8, rows) + field(21, field(2, self.count) + table)
            return monitoring.ask(channel, method, request, "pontis.ps.Variables")
