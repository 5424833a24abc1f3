"""For trying an installed Pontis: a project around the program in docs/reference/c-api.md, and Parquet."""

import re

import pyarrow as pa
import pyarrow.parquet as pq

import harness

PROJECT = """\
cmake_minimum_required(VERSION 3.22)
project(example C)
find_package(pontis 0.1 REQUIRED)
add_executable(example example.c)
target_link_libraries(example PRIVATE pontis::pontis)
"""
# Shell commands that leave ./example. The first has pkg-config's quoting undone, as make would.
BUILDS = {
    "pkg-config": 'eval "cc $CFLAGS example.c -o example $(pkg-config --cflags --libs pontis)"',
    "find_package": "cmake -S . -B build -G Ninja && cmake --build build && cp build/example .",
}


def write_project(folder):
    folder.mkdir()
    page = (harness.ROOT / "docs/reference/c-api.md").read_text()
    (folder / "example.c").write_text(re.search(r"```c\n(#include.*?)```", page, re.DOTALL)[1])
    (folder / "CMakeLists.txt").write_text(PROJECT)
    return folder


def write_parquet_edges(path):
    """Three edges among three nodes, for trying an installed graph_partition."""
    pq.write_table(pa.table({"src": ["a", "b", "c"], "dst": ["b", "c", "a"]}), path)
    return path
