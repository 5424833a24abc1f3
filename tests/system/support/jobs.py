"""Training jobs as processes that a test can kill, and checkpoints read as the docs describe them."""

import json
import struct

import numpy as np

SLICES = 256
SLOTS = {"adam": 2, "sgd": 0, "momentum": 1, "adagrad": 1}


def read_json(path):
    return json.loads(path.read_text()) if path.exists() else None


def checkpoints(model_dir):
    index = read_json(model_dir / "checkpoints" / "index.json")
    return index["checkpoints"] if index else []


def saved_steps(model_dir):
    return max((checkpoint["steps"] for checkpoint in checkpoints(model_dir)), default=-1)


def part_path(model_dir, checkpoint, part):
    return model_dir / "checkpoints" / f"step-{checkpoint['steps']}-{checkpoint['id']}-{part}.rows"


def batches_ahead(model_dir, checkpoint):
    """Those that it has learned beyond its position."""
    listed = read_json(model_dir / "checkpoints" / f"step-{checkpoint['steps']}-{checkpoint['id']}.batches")
    return listed["learned"] if listed else []


def slice_of(key):
    x = key + 0x9E3779B97F4A7C15 & 2**64 - 1
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]:
        x = (x ^ x >> shift) * factor & 2**64 - 1
    return (x ^ x >> 31) % SLICES


def read_part(model_dir, part, checkpoint=None):
    """Of a checkpoint, or the latest: each table's rows, whose `values` include the optimizer's state.

    Those of bfloat16 are given as their bits.
    """
    index = read_json(model_dir / "checkpoints" / "index.json")
    data = part_path(model_dir, checkpoint or index["checkpoints"][-1], part).read_bytes()
    directory = list(struct.iter_unpack("<3Q", data[-24 * SLICES * len(index["tables"]) :]))
    tables = {}
    for number, table in enumerate(index["tables"]):
        floats = table["width"] * (1 + SLOTS[index["optimizer"]] * (table["kind"] == "learned"))
        item = np.dtype({"float16": "<f2", "bfloat16": "<u2"}.get(table.get("float_type"), "<f4"))
        padded = floats + -floats % (8 // item.itemsize)
        row = np.dtype([("key", "<u8"), ("stamp", "<u8"), ("values", item, padded)])
        slices = directory[number * SLICES : (number + 1) * SLICES]
        tables[table["name"]] = np.concatenate([np.frombuffer(data, row, rows, at) for at, rows, _ in slices])
    return tables


def final_state(model_dir):
    parts = [read_part(model_dir, part) for part in range(len(checkpoints(model_dir)[-1]["parts"]))]
    tables = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return {name: rows[np.argsort(rows["key"])] for name, rows in tables.items()}


def assert_same_state(first, second, tolerance=0.0):
    a, b = final_state(first), final_state(second)
    assert a.keys() == b.keys() and a["dense"]["stamp"].min() > 0
    for name in a:
        np.testing.assert_equal(a[name][["key", "stamp"]].tolist(), b[name][["key", "stamp"]].tolist())
        np.testing.assert_allclose(a[name]["values"], b[name]["values"], rtol=tolerance, atol=tolerance)


class Job:
    """Nothing runs until launch() or start(). Processes are named as in messages: "worker 1", "ps 0"."""

    def __init__(self, start, zk_args, graph, model_dir, *options, workers=2, servers=2, patience=60):
        self._start, self.model_dir, self.processes = start, model_dir, {}
        self.names = [f"ps {i}" for i in range(servers)] + [f"worker {i}" for i in range(workers)]
        self.names += ["evaluator 0"] * ("--evaluator" in options)
        self._common = [*zk_args, "--model_dir", model_dir, "--ps_num", servers, "--peer_timeout", patience]
        self._trainer = ["--data_dir", graph, "--worker_num", workers, "--threads", 1, *options]

    def start(self, name, *more, **how):
        role, index = name.split()
        own = (
            ["graph_ps", "--threads", 1]
            if role == "ps"
            else ["graph_trainer", "--job_name", role, *self._trainer]
        )
        self.processes[name] = self._start(*own, *self._common, "--task_index", index, *more, **how)
        return self.processes[name]

    def launch(self):
        for name in self.names:
            self.start(name)
        return self

    def __getitem__(self, name):
        return self.processes[name]

    def run_file(self):
        return read_json(self.model_dir / "job.json")

    def wait_for_step(self, step):
        self["worker 0"].wait_for(lambda: saved_steps(self.model_dir) >= step, f"a checkpoint of step {step}")

    def finish(self, status=0):
        """Every process that has not been killed must end by itself, with the job's status."""
        for process in self.processes.values():
            if not process.killed:
                process.wait(status)
        assert self.run_file()["status"] == ("failed" if status else "succeeded")
        return read_json(self.model_dir / "result.json")
