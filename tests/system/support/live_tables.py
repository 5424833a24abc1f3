"""A graph as two lists of rows, with random batches that change it. An import of the rows is the truth."""

import copy
import csv
import random
import zlib

import harness

KINDS = ["tags:ids", "note:bytes", "stamp:int64", "colour:category", "genres:categories", "memo:bytes"]
HUB_DEGREE = 300
WEIGHTS = [0, 0.25, 0.5, 1, 1, 2, 3, 64]


def _cell(name, value):
    return ("|" if name == "genres" else " ").join(map(str, value)) if isinstance(value, list) else value


class Tables:
    """`rich` gives weights, times and columns, and `typed` also types and held-out edges. `how` is an
    option of the import. The anchors are never removed, so that every import has every type and column."""

    def __init__(self, seed, rich, typed, how=None):
        self.rng, self.rich, self.typed, self.how = random.Random(seed), rich, typed, how
        self.node_types = ["item", "user"] if typed else ["node"]
        self.edge_types = ["buys", "views"] if typed else ["edge"]
        self.colours = ["blue", "red"]
        self.nodes, self.ever = {}, []
        for _ in range(40):
            row = self._new_node(whole=len(self.nodes) < 6)
            self.nodes[row["id"]] = row
        self.anchors = list(self.nodes)[:6]
        self.hub = list(self.nodes)[6]
        pairs = [(a, b) for a in self.anchors for b in self.anchors if a != b]
        self.fixed = [self._edge(*pair, whole=True) for pair in pairs]
        self.edges = [self._edge(self.hub, self._any()) for _ in range(HUB_DEGREE)]
        self.edges += [self._edge(self._any(), self._any()) for _ in range(200)]

    def _any(self):
        return self.rng.choice([name for name in self.nodes if name not in self.anchors])

    def _cells(self, whole):
        rng = self.rng
        cells = {
            "x": [rng.randrange(-8, 8) / 4 for _ in range(32)],
            "tags": [rng.getrandbits(64) for _ in range(rng.randrange(1, 4))],
            "note": f'né "{rng.randrange(9)}"',
            "stamp": rng.getrandbits(63) - 2**62,
            "colour": rng.choice(self.colours),
            "genres": rng.choices(self.colours, k=2),
            "label": rng.choice(self.colours),
        }
        cells = {name: value if whole or rng.random() < 0.8 else None for name, value in cells.items()}
        return cells | {"weight": rng.choice(WEIGHTS), "split": rng.choice(["train", "valid", "test", None])}

    def _new_node(self, whole=False):
        number = len(self.ever)
        node_type = self.node_types[number % len(self.node_types)]
        gone = [
            name for name in self.ever if name not in self.nodes and name.startswith(node_type * self.typed)
        ]
        name = f"{node_type}:" * self.typed + self.rng.choice([str(number), f"0{number}", f"n,{number}"])
        name = self.rng.choice([name, *gone[:1]])
        self.ever.append(name)
        return {"id": name, "type": node_type} | (self._cells(whole) if self.rich else {})

    def _edge(self, src, dst, whole=False):
        rng = self.rng
        row = {"src": src, "dst": dst, "type": rng.choice(self.edge_types)}
        if self.rich:
            row |= {
                "weight": rng.choice(WEIGHTS),
                "time": rng.randrange(-5, 30) * 1000 + rng.randrange(1000) * (self.how == "--merge_edges"),
            }
            row |= {"y": [rng.randrange(2), 0.5], "memo": rng.choice(["a", "b", "a" if whole else None])}
        if self.typed:  # by its ends, or an import would drop the repeats of held-out edges
            row["split"] = ["train", "train", "train", "valid", "test"][
                zlib.crc32("".join(sorted([src, dst])).encode()) % 5
            ]
        return row

    def _is_named(self, edge, row):
        ends = [(row["src"], row["dst"])] + [(row["dst"], row["src"])] * (self.how == "--undirected")
        return (edge["src"], edge["dst"]) in ends and all(
            row[name] == edge[name] for name in row.keys() - {"src", "dst"}
        )

    def next_batch(self):
        """Changes the rows, and returns the members of a record that does the same."""
        rng = self.rng
        some = lambda most: range(rng.choice([0, 1, most]))  # noqa: E731
        self.colours += [f"colour{len(self.colours)}"] * (rng.random() < 0.3)
        batch = {"remove_edges": [], "remove_nodes": [], "nodes": [], "edges": []}
        for edge in rng.sample(self.edges, len(some(8))) + [
            self._edge(self._any(), self._any()) for _ in some(2)
        ]:
            narrowing = [
                "type",
                *["time"] * (self.rich and self.how != "--merge_edges"),
                *["split"] * self.typed,
            ]
            row = {
                name: edge[name]
                for name in ["src", "dst", *rng.sample(narrowing, rng.randrange(len(narrowing) + 1))]
            }
            self.edges = [edge for edge in self.edges if not self._is_named(edge, row)]
            batch["remove_edges"].append(row)
        for name in dict.fromkeys(self._any() for _ in some(2)):
            if name != self.hub:
                del self.nodes[name]
                self.edges = [edge for edge in self.edges if name not in (edge["src"], edge["dst"])]
                batch["remove_nodes"].append({"id": name})
        for _ in some(4):
            batch["nodes"].append(row := self._new_node())
            self.nodes[row["id"]] = dict(row)
        for _ in some(5) if self.rich else []:
            batch["nodes"].append(
                row := {"id": self._any()} | dict(rng.sample(sorted(self._cells(False).items()), 3))
            )
            self.nodes[row["id"]] |= row
        batch["edges"] += [self._edge(self._any(), self._any()) for _ in some(20)]
        batch["edges"] += [self._edge(self.hub, self._any()) for _ in some(30)]
        friend = next(name for name in self.nodes if name not in (*self.anchors, self.hub))
        batch["edges"] += [self._edge(self.hub, friend) for _ in some(12)]
        batch["edges"] += rng.sample(self.edges, len(some(3))) + rng.sample(
            batch["edges"], min(2, len(batch["edges"]))
        )
        self.edges += batch["edges"]
        return batch | {"merge_edges": self.how == "--merge_edges"}

    def snapshot(self):
        return copy.deepcopy(self)

    def write(self, folder):
        """Imports the rows as they are now."""
        folder.mkdir()
        tables = {"edges": self.fixed + self.edges}
        for node_type in self.node_types:
            rows = [row for row in self.nodes.values() if row["type"] == node_type]
            tables[node_type] = [row | {"id": row["id"].removeprefix(f"{node_type}:")} for row in rows]
        for name, rows in tables.items():
            columns = [column for column in rows[0] if name == "edges" or column != "type"]
            with open(folder / f"{name}.csv", "w", newline="", encoding="utf-8") as file:
                writer = csv.writer(file)
                writer.writerow(columns)
                writer.writerows([_cell(column, row[column]) for column in columns] for row in rows)
        args = [f"--nodes={f'{name}=' * self.typed}{folder / name}.csv" for name in self.node_types]
        args += [f"--column={kind}" for kind in KINDS] * self.rich + ["--float_type=float16"] * self.typed
        args += [
            "--edges",
            folder / "edges.csv",
            "--ids=text",
            "--num_partitions=5",
            *filter(None, [self.how]),
        ]
        return harness.partition(folder / "graph", *args)
