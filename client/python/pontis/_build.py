"""A graph folder from arrays, by way of graph_partition."""

import json
import os
import re
import subprocess
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ._errors import BuildError, InvalidError
from ._native import HOME
from ._tables import RESERVED, Table, fit_numpy, read_table, write_csv, write_numpy

WRITTEN_AS = ["--delimiter=comma", "--header=yes", "--decimal=point", "--ids=text"]
KIND_OPTION = r"--column (\S+):(time|dense|int64|category|ids|floats|bytes)\b"


def build(
    output: str | os.PathLike[str],
    *,
    edges: Any,
    nodes: Any = None,
    kinds: Mapping[str, str] | None = None,
    **options: object,
) -> dict[str, Any]:
    """Writes a graph folder, and gives graph_partition's summary of it.

    A table maps column names to arrays, as a dict or a data frame does. The reserved columns are id (without
    it, a frame's index or the row number), src, dst, type, weight, split, time and label. Any other is a
    feature, as in docs/guides/import.md.
    For types with their own ids, `nodes` is {"user": table, ...} and `edges` is
    {("user", "buys", "item"): table, ...}.

    `kinds` overrides what a feature's dtype implies, as in {"city": "category"}. `options` are those of
    graph_partition, such as undirected=True, num_partitions=4 or split_nodes=(0.8, 0.1, 0.1).
    """
    kinds = kinds or {}
    node_tables = {} if nodes is None else dict(_tables(nodes, "nodes", kinds))
    edge_tables = dict(_tables(edges, "edges", kinds))
    tables = [*node_tables.values(), *edge_tables.values()]
    for name in kinds:
        if not any(name in table.columns for table in tables):
            raise InvalidError(f'kinds names "{name}", which no table has')
    scratch = options.get("temp_dir")
    with tempfile.TemporaryDirectory(prefix="pontis-", dir=str(scratch) if scratch else None) as name:
        folder = Path(name)
        plain = (
            list(node_tables) == list(edge_tables) == [""]
            and not any(table.kinds for table in tables)
            and "add_missing_nodes" not in options
        )
        if plain and fit_numpy(node_tables[""].columns, edge_tables[""].columns):
            both_ways = bool(options.get("undirected") or options.get("reverse"))
            write_numpy(node_tables[""].columns, edge_tables[""].columns, folder, both_ways)
            inputs, names = [f"--numpy={folder}"], {f"{folder}/": ""}
        else:
            inputs, names = list(WRITTEN_AS), {}
            # Only the option, and no heading, says that a column is not the time.
            inputs += [f"--column={name}:{kind}" for name, kind in kinds.items() if name not in RESERVED]
            for what, keyed in (("nodes", node_tables), ("edges", edge_tables)):
                for key, table in keyed.items():
                    path, columns = folder / f"{len(names)}.csv", table.columns
                    if what == "nodes" and "id" not in columns:
                        columns = {"id": np.arange(len(next(iter(columns.values())))), **columns}
                    write_csv(columns, path, table.kinds)
                    inputs.append(f"--{what}={key}={path}" if key else f"--{what}={path}")
                    names[str(path)] = f"the {what} {key}".strip()
        return _partition([f"--output={os.fspath(output)}", *inputs, *_arguments(options)], names)


def _tables(given: Any, what: str, kinds: Mapping[str, str]) -> Iterator[tuple[str, Table]]:
    """Each with its types as graph_partition's options write them."""
    # A data frame has columns; a series, which has items() too, is one.
    nested = isinstance(given, Mapping) and any(
        (isinstance(value, Mapping) and not hasattr(value, "toarray")) or hasattr(value, "columns")
        for value in given.values()
    )
    if not nested:
        yield "", read_table(given, f"the {what}", what == "edges", False, kinds)
        return
    for key, table in given.items():
        parts = key if what == "edges" and isinstance(key, tuple) and len(key) == 3 else (key,)
        if not all(isinstance(part, str) and part and not set(part) & set(":=/") for part in parts):
            raise InvalidError(
                f"{key!r} cannot name a table of {what}: "
                'write "user" or ("user", "buys", "item"), without : = or /'
            )
        yield ":".join(parts), read_table(table, f"the {what} {key!r}", what == "edges", True, kinds)


def _arguments(options: Mapping[str, object]) -> Iterator[str]:
    for name, value in options.items():
        if value is True:
            yield f"--{name}"
        elif isinstance(value, list | tuple):
            yield f"--{name}={','.join(map(str, value))}"
        elif value is not None and value is not False:
            yield f"--{name}={value}"


def _as_kinds(advice: re.Match[str]) -> str:
    return f"kinds={json.dumps(dict(re.findall(KIND_OPTION, advice.group())), ensure_ascii=False)}"


def _partition(arguments: list[str], names: Mapping[str, str]) -> dict[str, Any]:
    """`names` replace the temporary files' in messages."""
    command = [str(HOME / "bin" / "graph_partition"), "--json", "--log_level=warning", *arguments]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        try:
            summary, raw_log = run.communicate()
        except BaseException:
            run.terminate()  # on which it leaves the folder as it was
            raise
    log = raw_log.decode(errors="backslashreplace").strip()
    for path, name in names.items():
        log = log.replace(path, name)
    log = re.sub(rf"{KIND_OPTION}( {KIND_OPTION})*", _as_kinds, log)
    if "error while loading shared libraries" in log:
        log += ". On Debian or Ubuntu, tools/setup.sh in a checkout of Pontis installs it"
    if run.returncode:
        raise BuildError(log or f"graph_partition ended with the status {run.returncode}")
    for line in log.splitlines():
        warnings.warn(line, stacklevel=3)
    result: dict[str, Any] = json.loads(summary)
    return result
