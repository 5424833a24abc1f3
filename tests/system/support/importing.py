"""Runs graph_partition on tables that a test writes."""

import csv
import io
import json

import pytest

import harness
from partition_files import Graph


class Importer:
    """Call it with the contents of tables, and options."""

    def __init__(self, folder):
        self.folder, self.output = folder, folder / "G"

    def file(self, name, contents):
        (self.folder / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return name

    def run(self, *args, nodes=None, edges=None, status=0):
        for name, contents in {"nodes": nodes, "edges": edges}.items():
            if contents is not None:
                args += (f"--{name}", self.file(f"{name}.csv", contents))
        options = ["--output", "G", "--overwrite", "--num_partitions", 3]
        return harness.run("graph_partition", *options, *args, cwd=self.folder, status=status)

    def __call__(self, *args, **tables):
        done = self.run("--json", *args, **tables)
        self.summary, self.log = json.loads(done.stdout), done.stderr
        return Graph(self.output)

    def column(self, name, cells, *args):
        """The values that these cells become, in order."""
        rows = [["id", name], *enumerate(cells)]
        self.graph = self(*args, nodes=table(rows), edges="0,0\n")
        return [self.graph.values(name)[str(i)] for i in range(len(cells))]

    def error(self, *args, status=1, **tables):
        done = self.run(*args, status=status, **tables)
        assert not done.stdout
        assert not self.output.exists()
        return done.stderr


@pytest.fixture
def load(tmp_path):
    return Importer(tmp_path)


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()
