#!/usr/bin/env python3
"""Times pontis.build() on Amazon Computers as arrays and as data frames, and prints the seconds as JSON.

The exit status is 1 if a frame takes more than --most times as long as the arrays. Needs pandas, and the
package: pip install . in the checkout.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pontis


def read_tables(folder: Path) -> dict[str, dict[str, Any]]:
    nodes, edges = pd.read_csv(folder / "nodes.csv.gz"), pd.read_csv(folder / "edges.csv")
    x = np.loadtxt(nodes.pop("features"), np.float32)
    arrays = {"x": x, "label": nodes["label"].to_numpy(), "split": np.array([*nodes["split"].fillna("")])}
    return {
        "arrays": {"nodes": arrays, "edges": {end: edges[end].to_numpy() for end in ("src", "dst")}},
        "frame_with_vectors": {"nodes": nodes.assign(x=list(x)), "edges": edges},
        "frame_with_columns": {"nodes": nodes.join(pd.DataFrame(x).add_prefix("f")), "edges": edges},
    }


def seconds_to_build(tables: dict[str, Any]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        pontis.build(folder, **tables, undirected=True)
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with nodes.csv.gz (id,label,split,features) and edges.csv")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--most", type=float, default=1.5)
    arguments = parser.parse_args()
    forms = read_tables(arguments.folder)
    rounds = [{name: seconds_to_build(forms[name]) for name in forms} for _ in range(arguments.rounds)]
    seconds = {name: round(statistics.median(each[name] for each in rounds), 3) for name in forms}
    ratio = max(seconds.values()) / seconds["arrays"]
    print(json.dumps({"seconds": seconds, "ratio": round(ratio, 2)}))
    sys.exit(ratio > arguments.most)


if __name__ == "__main__":
    main()
