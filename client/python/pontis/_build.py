"""A graph folder from tables, matrices and PyG's graphs, by way of graph_partition."""

import json
import os
import re
import subprocess
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ._errors import BuildError, InvalidError
from ._native import HOME
from ._pyg import pyg_sources
from ._sources import Source, find_sources, is_path, placement_source

REPEATED_OPTIONS = ("column", "vector", "triples")
FLOAT_TYPES = ("float32", "float16", "bfloat16")
ARROW_FLOATS = {"float": "float32", "halffloat": "float16"}
COLUMN_OPTION = r"--column ((?:(?!--).)*?):([a-z]+\d*)\b"


def build(
    output: str | os.PathLike[str],
    data: Any = None,
    *,
    nodes: Any = None,
    edges: Any = None,
    kinds: Mapping[str, str] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Writes a graph folder, and gives graph_partition's summary of it.

    `data` is PyG's Data or HeteroData. `nodes` and `edges` are tables: dicts of arrays, data frames of pandas
    or Polars, Arrow tables, paths, or lists of these. `edges` may also be a SciPy adjacency matrix. For types
    with their own ids, `nodes` is {"user": table, ...} and `edges` is {("user", "buys", "item"): table, ...}.

    The reserved columns are id (without it, a frame's index or the row number), src, dst, type, weight,
    split, time and label. Any other is a feature, as in docs/guides/import.md. `kinds` overrides what a
    column's name and type imply, as in {"city": "category"}. `options` are those of graph_partition, such as
    undirected=True, placement="locality" or split_nodes=(0.8, 0.1, 0.1). `placement` may also be a table,
    and `float_type` a dtype, a dict of them by column, or a list of these.
    """
    if options.get("float_type") is not None:
        options["float_type"] = ",".join(_float_types(options["float_type"])) or None
    placement = options.pop("placement", None)
    arguments, kinds = column_options(kinds, [*option_words(options)])
    sources = find_sources(nodes, edges)
    if data is not None:
        sources += pyg_sources(data, kinds, options)
        left_out = {name for store in data.stores for name in store if kinds.get(name.lower()) == "skip"}
        arguments = [word for word in arguments if word not in {f"--column={n}:skip" for n in left_out}]
    with tempfile.TemporaryDirectory(prefix="pontis-", dir=options.get("temp_dir") or None) as folder:
        files, names = write_sources(sources, Path(folder), kinds, options)
        if placement is not None and not is_path(placement):
            source, placement = placement_source(placement), Path(folder, "placement.arrows").absolute()
            _write(source, placement, {})
            names[str(placement)] = source.name
        arguments += [*files, *option_words({"placement": placement})]
        return _partition([f"--output={os.fspath(output)}", *arguments], names)


def column_options(kinds: Mapping[str, str] | None, others: list[str]) -> tuple[list[str], dict[str, str]]:
    """`kinds` as options before the `others`, and the kinds that any of them declares, by lower-case name."""
    arguments = [f"--column={name}:{kind}" for name, kind in (kinds or {}).items()] + others
    declared = [word.removeprefix("--column=") for word in arguments if word.startswith("--column=")]
    declared.sort(key=lambda text: text.endswith(":id"))  # a name may be an end too, and its last kind stays
    return arguments, {name.lower(): kind for name, _, kind in (text.rpartition(":") for text in declared)}


def write_sources(
    sources: list[Source], folder: Path, kinds: Mapping[str, str], options: Mapping[str, Any]
) -> tuple[list[str], dict[str, str]]:
    """Writes those that are in memory. Gives the options that name them all, and each new file's source."""
    arguments, names = [], {}
    exact_ids = bool(sources) and not {"ids", "triples", "tables"} & set(options)
    for number, source in enumerate(sources):
        path = source.table
        if is_path(path):
            exact_ids = False
        else:
            path = (folder / f"{number}.arrows").absolute()
            exact_ids &= _write(source, path, kinds)
            names[str(path)] = source.name
        prefix = ":".join(source.types) + "=" if source.types else ""
        arguments.append(f"--{source.of}={prefix}{os.fspath(path)}")
    if exact_ids:  # no spreadsheet has damaged them, so -1 and "NA" are what they seem
        arguments.append("--ids=text")
    return arguments, names


def _write(source: Source, path: Path, kinds: Mapping[str, str]) -> bool:
    from ._tables import write_table  # which imports pyarrow

    try:
        return write_table(source, path, kinds)
    except InvalidError as error:
        raise InvalidError(f"{source.name}: {error}") from error.__cause__


def _float_types(value: object) -> list[str]:
    """The items of --float_type."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, Mapping):
        return [f"{column}={_float_name(dtype)}" for column, dtype in value.items()]
    if isinstance(value, list | tuple):
        return [item for part in value for item in _float_types(part)]
    return [_float_name(value)]


def _float_name(dtype: object) -> str:
    if isinstance(dtype, str):
        return dtype
    name = getattr(dtype, "__name__", None) or ARROW_FLOATS.get(str(dtype), str(dtype))
    stored = name.lower().removeprefix("torch.")
    if stored not in FLOAT_TYPES:
        raise InvalidError(
            f"float_type takes float32, float16 or bfloat16, by name or as a dtype, not {name}"
        )
    return stored


def option_words(options: Mapping[str, object]) -> Iterator[str]:
    for name, value in options.items():
        if value is True:
            yield f"--{name}"
        elif isinstance(value, list | tuple):
            items = value if name in REPEATED_OPTIONS else [",".join(map(str, value))]
            yield from (f"--{name}={item}" for item in items)
        elif value is not None and value is not False:
            yield f"--{name}={value}"


def _as_keywords(log: str, program: str) -> str:
    """Rewrites the options that messages advise as arguments of build() or update()."""
    command = [str(HOME / "bin" / program), "--help"]
    usage = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    values = dict(re.findall(r"^  --(?!help)(\w+) ?(\S*)", usage, re.MULTILINE))

    def columns(advice: re.Match[str]) -> str:
        pairs = re.findall(COLUMN_OPTION, advice["options"])
        others = re.sub(rf"{re.escape(pairs[-1][0])}:([a-z]+\d*)\b", r'"\1"', advice["rest"])
        return "kinds={" + ", ".join(f'"{name}": "{kind}"' for name, kind in pairs) + "}" + others

    def table(advice: re.Match[str]) -> str:
        key = '"' + advice[2].replace(":", '", "') + '"'
        return f"edges={{({key}): ...}}" if ":" in advice[2] else f"{advice[1]}={{{key}: ...}}"

    def option(advice: re.Match[str]) -> str:
        name, rest, value = advice[1], advice[2] or "", advice[3] or ""
        if not values.get(name):
            return f"{name}=True{rest}" if name in values else advice[0]
        if re.fullmatch(r"[a-z]*", value) and value not in re.split(r"[]|]", values[name]):
            is_advice = advice.string.endswith((" with ", " give ", " add "), 0, advice.start())
            return name + "=..." * is_advice + rest  # the sentence goes on
        return f"{name}={value}" if re.fullmatch(r"""-?\d+|["'].*""", value) else f'{name}="{value}"'

    log = log.replace("--column:", "kinds:")
    log = re.sub(rf"(?P<options>{COLUMN_OPTION}( {COLUMN_OPTION})*)(?P<rest>((?!--).)*)", columns, log)
    log = re.sub(r"(?:--(nodes|edges) |(?<=as in )(?=\w+:\w*:))([^\s=]+)=\S*[^\s,;.]", table, log)
    return re.sub(r"""(?<![\w"'/-])--(\w+)( ("[^"]*"|'[^']*'|(?!--)\S*[^\s,;.:]))?""", option, log)


def in_python(log: str, program: str, names: Mapping[str, str]) -> str:
    """A program's messages in the caller's terms. `names` replace the temporary files'."""
    if any(path in log for path in names):
        log = log.replace("name the file's encoding with --encoding", "decode the bytes first")
    log = _as_keywords(log, program) if "--" in log else log
    for path, name in names.items():
        log = log.replace(path, name)
    return log


def _partition(arguments: list[str], names: Mapping[str, str]) -> dict[str, Any]:
    command = [str(HOME / "bin" / "graph_partition"), "--json", "--log_level=warning", *arguments]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        try:
            summary, raw_log = run.communicate()
        except BaseException:
            run.terminate()  # on which it leaves the folder as it was
            raise
    log = in_python(raw_log.decode(errors="backslashreplace").strip(), "graph_partition", names)
    if "error while loading shared libraries" in log:
        log += ". On Debian or Ubuntu, tools/setup.sh in a checkout of Pontis installs it"
    if run.returncode:
        raise BuildError(log or f"graph_partition ended with the status {run.returncode}")
    for line in log.splitlines():
        warnings.warn(line, stacklevel=3)
    result: dict[str, Any] = json.loads(summary)
    return result
