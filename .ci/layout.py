"""Checks that each folder includes only those before it, and that a folder's root holds only entry points.

An order admits no cycle, so this rules those out too. Folders that are not listed count as part of the
one above them.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYOUT = {
    "common": "base json io arrow sort cli net",
    "sampler": "",
    "graph_engine": "format build updates filters queries server",
    "client": "include core remote queries blocks",
    "trainer": "nn search options variables ps tables inputs batches models tasks checkpoint job export loop "
    "serving",
    "tools": "partition/sources partition/schema partition/tables partition/importers "
    "partition update query predictor cluster bench",
}
# A root comes after its folders, since a program may use them all.
ORDER = [Path(top, inner) for top, inners in LAYOUT.items() for inner in [*inners.split(), ""]]


def folder_of(path: Path) -> Path:
    return path.parent if path.parent in ORDER else Path(*path.parent.parts[:2])


def faults_of(path: Path, text: str) -> Iterator[str]:
    folder = folder_of(path)
    if folder not in ORDER:
        yield f"{folder} has no place in the layout"
        return
    if any(other.parent == folder for other in ORDER) and not path.name.endswith("_main.c"):
        yield f"only programs' *_main.c belong in the root of {folder}"
    for included in re.findall(r'^#include "(.+)"', text, re.MULTILINE):
        if folder_of(Path(included)) not in ORDER[: ORDER.index(folder) + 1]:
            yield f"includes {included}, which does not come before {folder}"


def main(root: Path) -> int:
    sources = [
        path
        for top in LAYOUT
        for path in sorted((root / top).rglob("*"))
        if path.suffix in (".c", ".h", ".cc", ".hh", ".cu")
    ]
    faults = [
        f"{path.relative_to(root)}: {fault}"
        for path in sources
        for fault in faults_of(path.relative_to(root), path.read_text())
    ]
    print("\n".join(faults) or f"{len(sources)} files follow the layout.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]))
