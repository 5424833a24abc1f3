"""Usage: write_tables.py FOLDER. Saves sample tables, each beside what it holds after one more step."""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system" / "support"))
from table_calls import SAMPLES, Store, go_on, sample_keys

folder = Path(sys.argv[1])
folder.mkdir()
with Store() as store:
    for name, settings in SAMPLES.items():
        table, keys = store.create(name, width=3, **settings), sample_keys(name)
        write = table.push if "optimizer" in settings else table.assign
        for rows in np.random.default_rng(0).normal(size=(3, 4, 3)):
            write(keys[:4], rows)
        table.save(folder / f"{name}.table")
        np.savetxt(folder / f"{name}.txt", go_on(table, name), "%.9g")
