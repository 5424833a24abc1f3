"""A random graph with every kind of column, kept in SQLite too, and random conditions on it."""

import csv
import random
import sqlite3

import harness

DAY, FIRST_DAY = 86400, 1704067200  # 2024-01-01
BRANDS = [
    "acme",
    "Acme",
    "b",
    "it's",
    "zeta",
    "\u00e9clair",
    "x' or '1'='1",
    *(f"brand{i}" for i in range(30)),
]
SPLITS = ["train", "train", "train", "valid", "test"]
HUB = 0

# Each column's values. A type lacks those that are not listed for it.
VALUES = {
    "price": lambda rng: rng.choice([0, -0.0, 9.99, round(rng.uniform(-50, 50), 2), rng.randrange(20)]),
    "half": lambda rng: rng.randrange(-40, 40) / 4,
    "serial": lambda rng: rng.choice([2**62, -(2**62), 2**53]) + rng.randrange(-3, 4),
    "brand": lambda rng: rng.choice(BRANDS),
    "name": lambda rng: rng.choice(BRANDS) + rng.choice(["", "!", str(rng.randrange(100))]),
    "time": lambda rng: FIRST_DAY + DAY * rng.randrange(60),
    "weight": lambda rng: rng.choice([0, 0.5, 1, 1, 2, 7.3]),
}
KINDS = {"serial": "int64", "brand": "category", "name": "bytes", "n": "int64"}
COLUMNS = {
    "nodes": {
        "item": ["price", "half", "serial", "brand", "name", "time"],
        "shop": ["price", "brand"],
        "tag": [],
    },
    "edges": {
        "buys": ["price", "half", "brand", "time"],
        "views": ["serial", "brand", "name", "time"],
        "near": [],
    },
}
INDEXED = ["price", "half", "serial", "brand", "name", "time"]


def literal(value):
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "null" if value is None else repr(value)


class Market:
    """Every node and edge has its number in the column `n`, which for a node is also its id."""

    def __init__(self, seed, nodes=1500, edges=9000):
        self.rng = random.Random(seed)
        self.db = sqlite3.connect(":memory:")
        self.db.row_factory = sqlite3.Row
        for table in COLUMNS:
            self.db.execute(
                f"create table {table} (n primary key, src, dst, type, split, {', '.join(VALUES)})"
            )
        self.made, self.brands = dict.fromkeys(COLUMNS, 0), []
        self.rows = {"nodes": [self.add_node() for _ in range(nodes)]}
        self.rows["edges"] = self.add_edges(edges)

    def cells(self, table, type):
        row = {name: VALUES[name](self.rng) for name in COLUMNS[table][type]}
        if "brand" in row and self.brands and self.rng.random() < 0.3:
            row["brand"] = self.rng.choice(self.brands)
        row = {name: None if self.rng.random() < 0.1 else value for name, value in row.items()}
        return row | {"weight": VALUES["weight"](self.rng)}

    def _add(self, table, **row):
        row["type"] = self.rng.choices(list(COLUMNS[table]), [6, 3, 1])[0]
        row |= {"n": self.made[table]} | self.cells(table, row["type"])
        self.made[table] += 1
        self.db.execute(f"insert into {table} ({', '.join(row)}) values (:{', :'.join(row)})", row)
        return row

    def add_node(self):
        return self._add("nodes", split=self.rng.choice([None, *SPLITS]))

    def add_edges(self, count):
        """A fifth are one node's. Some repeat a pair, in its split, or the importer would drop them."""
        ids, rows = self.numbers("nodes"), []
        for _ in range(count):
            src, dst = HUB if self.rng.random() < 0.2 else self.rng.choice(ids), self.rng.choice(ids)
            if rows and self.rng.random() < 0.2:
                src, dst = rows[-1]["src"], rows[-1]["dst"]
            rows.append(self._add("edges", src=src, dst=dst, split=SPLITS[(src + dst) % len(SPLITS)]))
        return rows

    def write(self, folder, *options):
        folder.mkdir()
        inputs = [f"--column={name}:{kind}" for name, kind in KINDS.items()]
        for table, ends in ("nodes", ["id"]), ("edges", ["src", "dst"]):
            for type, names in COLUMNS[table].items():
                with open(path := folder / f"{type}.csv", "w", newline="") as file:
                    writer = csv.DictWriter(
                        file, [*ends, "n", "type", "split", "weight", *names], extrasaction="ignore"
                    )
                    writer.writeheader()
                    writer.writerows(
                        {"id": row["n"]} | row for row in self.rows[table] if row["type"] == type
                    )
                inputs += [f"--{table}", path]
        shape = ["--num_partitions=4", "--time_unit=s", "--float_type=half=float16"]
        return harness.partition(folder / "G", *inputs, *shape, *options)

    def change(self):
        """Makes a random update here, and gives its record."""
        rng, self.brands = self.rng, [*self.brands, f"a new brand {len(self.brands)}"]
        pairs = rng.sample(self.select("select distinct src, dst from edges"), 100)
        self.db.executemany("delete from edges where src = ? and dst = ?", map(tuple, pairs))
        gone = rng.sample(self.numbers("nodes", f"n != {HUB}"), 10)
        self.db.executemany("delete from nodes where n = ?", [[n] for n in gone])
        self.db.executemany("delete from edges where ?1 in (src, dst)", [[n] for n in gone])
        nodes = []
        for old in rng.sample(self.select("select n, type from nodes"), 60):
            row = self.cells("nodes", old["type"]) | {"split": rng.choice(SPLITS)}
            row = dict(rng.sample(sorted(row.items()), 2))
            self.db.execute(
                f"update nodes set {', '.join(f'{name} = :{name}' for name in row)} where n = {old['n']}", row
            )
            nodes.append(row | {"id": old["n"]})
        nodes += [row | {"id": row["n"]} for row in (self.add_node() for _ in range(40))]
        return {
            "remove_edges": [dict(pair) for pair in pairs],
            "remove_nodes": [{"id": n} for n in gone],
            "nodes": nodes,
            "edges": self.add_edges(400),
        }

    def select(self, query, parameters=()):
        return self.db.execute(query, parameters).fetchall()

    def numbers(self, table, condition="true"):
        return [row["n"] for row in self.select(f"select n from {table} where {condition} order by n")]


class Condition:
    """`text` and `parameters` are for Pontis. `sql` has the parameters written out."""

    def __init__(self, rng, table, prefix="p"):
        self.rng, self.table, self.prefix, self.parameters = rng, table, prefix, {}
        self.text, self.sql = self._clause(rng.randrange(4))

    def _value(self, column):
        rng = self.rng
        if rng.random() < 0.04:
            return None
        if column in ("type", "split"):
            return rng.choice(SPLITS if column == "split" else list(COLUMNS[self.table]))
        value = VALUES[column](rng)
        if rng.random() < 0.8:
            return value
        if isinstance(value, str):
            return rng.choice([value[:2], "", "a new brand 0"])
        return rng.choice([value + 0.125, 1e300, -1e300, 1e-300, 2**63 - 1])

    def _spell(self, values):
        written = ", ".join(map(literal, values))
        if self.rng.random() < 0.7:
            return written, written
        name = f"{self.prefix}{len(self.parameters)}"
        self.parameters[name] = [None if value is None else str(value) for value in values]
        return f":{name}", written

    def _comparison(self):
        rng = self.rng
        column = rng.choice([*VALUES, "type", "split"])
        ordering = [] if column in ("type", "split") else ["<", "<=", ">", ">="]
        negation, operator = rng.choice(["", "", "not "]), rng.choice(["=", "=", "==", "!=", "<>", *ordering])
        form, sizes = rng.choice(
            [
                (f"{column} {operator} {{}}", [1]),
                (f'{{}} {operator} "{column}"', [1]),
                (f"{column} {negation}IN ({{}})", [rng.randrange(5)]),
                (f"{column} is {negation}null", []),
                *[(f"{column} {negation}between {{}} and {{}}", [1, 1])] * bool(ordering),
            ]
        )
        values = [self._spell([self._value(column) for _ in range(size)]) for size in sizes]
        return tuple(form.format(*(pair[side] for pair in values)) for side in (0, 1))

    def _clause(self, depth):
        if not depth:
            return self._comparison()
        parts = [self._clause(self.rng.randrange(depth)) for _ in range(self.rng.randrange(1, 4))]
        form = "{}" + "".join(self.rng.choice([" and {}", " AND not {}", " or {}"]) for _ in parts[1:])
        form = self.rng.choice(["{}", "({})", "not ({})", "Not not({})"]).format(form)
        return tuple(form.format(*(part[side] for part in parts)) for side in (0, 1))
