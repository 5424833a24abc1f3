"""Reads and checks a graph folder by docs/internals/format.md alone, and gives it in the user's terms."""

import json
import math
import struct
from collections import Counter, namedtuple
from itertools import pairwise
from pathlib import Path

Node = namedtuple("Node", "type split weight values")
Edge = namedtuple("Edge", "src dst type split weight time values")

VALUE_CODES = {
    "dense": "f",
    "int64": "q",
    "category": "i",
    "ids": "Q",
    "floats": "f",
    "bytes": "B",
    "categories": "Q",
}
TIME_ORDER = 24  # the first kind of section that a reader may do without
PACKED = 2  # a flag
FILLERS = {"int64": -(2**63), "category": -1}


def float32(value):
    return struct.unpack("f", struct.pack("f", value))[0]


def rounded(value, float_type):
    """To float32, and from there to the nearest of that type. round() gives a tie to the even one."""
    digits, least_exponent = {"float16": (11, -13), "bfloat16": (8, -125)}[float_type]
    step = 2.0 ** (max(math.frexp(float32(value))[1], least_exponent) - digits)
    return round(float32(value) / step) * step


def add_in_order(values):
    """Unlike sum(), which newer Pythons make more exact."""
    total = 0.0
    for value in values:
        total += value
    return total


def tree(level, arity=16):
    sums = []
    while len(level) > arity:
        level = [add_in_order(level[i : i + arity]) for i in range(0, len(level), arity)]
        sums += level
    return sums


def unpack(bits, data):
    """A packed section as an array of uint32."""
    count, least, shift = struct.unpack("<QII", data[-16:])
    assert len(data) == -(-count * bits // 8) + 16
    words = (
        int.from_bytes(data[at // 8 : at // 8 + 8], "little") >> at % 8 for at in range(0, count * bits, bits)
    )
    return struct.pack(f"<{count}I", *(((word & (1 << bits) - 1) << shift) + least for word in words))


class File:
    def __init__(self, folder, number, entry):
        data = (folder / f"part-{number:05}-{entry['checksum']}.pontis").read_bytes()
        *start, count, size = struct.unpack_from("<8sIIQQ", data)
        assert start == [b"PONTISP\n", 1, number]
        assert size == len(data) == entry["bytes"]
        self.sections, self.index_sizes, end = {}, set(), 32 + 40 * count
        self.packed_bits = {}
        for i in range(count):
            kind, flags, column, item_size, offset, size, _ = struct.unpack_from(
                "<HHIQQQQ", data, 32 + 40 * i
            )
            assert (flags & ~PACKED, offset) == (kind < TIME_ORDER, -(-end // 64) * 64)
            assert not any(data[end:offset])
            end = offset + size
            self.sections[kind, column] = item_size, data[offset:end]
            if flags & PACKED:
                self.packed_bits[kind] = item_size
                self.sections[kind, column] = 4, unpack(item_size, data[offset:end])
        assert end == len(data)
        self.edge_arity = 32 if 16 in self.packed_bits else 16

    def items(self, kind, code=None, column=0):
        """Without a code, they are indexes."""
        if (kind, column) not in self.sections:
            return []
        item_size, data = self.sections[kind, column]
        if not code:
            code = {4: "I", 8: "Q"}[item_size]
            self.index_sizes.add(item_size)
        assert struct.calcsize(code) == item_size
        return memoryview(data).cast(code).tolist()

    def texts(self, offsets_kind, count):
        text = bytes(self.items(offsets_kind + 1, "B"))
        assert bool(text) == ((offsets_kind, 0) in self.sections)
        return [text[a:b].decode() for a, b in pairwise(self.items(offsets_kind))] or [""] * count

    def column(self, number, column, count):
        float_type, width = column.get("float_type"), column["width"]
        values = self.items(21, "H" if float_type else VALUE_CODES[column["kind"]], number)
        if float_type:
            layout = {"float16": ("<H", "<e"), "bfloat16": ("<xxH", "<f")}[float_type]
            values = [struct.unpack(layout[1], struct.pack(layout[0], bits))[0] for bits in values]
        offsets = range(0, len(values) + 1, width) if width else self.items(22, None, number)
        bits = int.from_bytes(bytes(self.items(23, "B", number)), "little")
        assert bool(bits) == ((23, number) in self.sections)
        assert (len(offsets), offsets[-1]) == (count + 1, len(values))
        for row, (begin, end) in enumerate(pairwise(offsets)):
            cell = values[begin:end]
            if bits >> row & 1:
                assert all(math.isnan(v) or v == FILLERS.get(column["kind"]) for v in cell)
                yield None
            else:
                yield present(column, cell)


def present(column, cell):
    if column["kind"] in ("category", "categories") or column["label"] == "set":
        cell = [column["classes"][v] for v in cell]
    if column["kind"] == "bytes":
        return bytes(cell)
    return cell[0] if column["kind"] in FILLERS else tuple(cell)


class Graph:
    """`nodes` maps ids to Nodes, in handle order, and `edges` counts Edges. Missing values are left out."""

    def __init__(self, folder):
        manifest = json.loads((Path(folder) / "manifest.json").read_text())
        self.fingerprint, self.schema = manifest["fingerprint"], manifest["graph"]["schema"]
        self.partitions = manifest["graph"]["partitions"]
        self.files = [File(Path(folder), *entry) for entry in enumerate(self.partitions)]
        self.nodes, self.edges, self._texts = {}, Counter(), []
        sources = [self._read_nodes(*pair) for pair in zip(self.files, self.partitions, strict=True)]
        self._ids = list(self.nodes)
        for file, entry, names in zip(self.files, self.partitions, sources, strict=True):
            self._read_edges(file, entry, names)
        self._check_directory()

    def types(self, entity):
        return [t["name"] for t in self.schema[f"{entity}_types"]]

    def column(self, name):
        (column,) = (c for c in self.schema["columns"] if c["name"] == name)
        return column

    def values(self, name):
        return {node_id: node.values.get(name) for node_id, node in self.nodes.items()}

    def pairs(self):
        return sorted((edge.src, edge.dst) for edge in self.edges.elements())

    def _ranks(self, file, entity, groups, weights):
        """The type, split and values of each rank."""
        ranks = [(g["type"], g["split"], {}) for g in groups for _ in range(g["count"])]
        check_sums(groups, "weight", weights)
        for number, column in enumerate(self.schema["columns"]):
            rows = [values for t, _, values in ranks if t == column["type"]]
            cells = file.column(number, column, len(rows)) if column["of"] == entity else [None] * len(rows)
            for values, cell in zip(rows, cells, strict=True):
                if cell is not None:
                    values[column["name"]] = cell
        return ranks

    def _read_nodes(self, file, entry):
        count = sum(group["count"] for group in entry["nodes"])
        numbers, texts = file.items(1, "Q"), file.texts(2, count)
        assert bool(numbers) == ("" in texts)
        weights = file.items(4, "f") if self.schema["node_weights"] else [1] * count
        assert file.items(5, "d") == tree(file.items(4, "f"))
        names = []
        for i, (type_number, split, values) in enumerate(self._ranks(file, "node", entry["nodes"], weights)):
            type_name = self.types("node")[type_number]
            prefix = f"{type_name}:" if self.schema["id_space_per_type"] else ""
            names.append(prefix + (texts[i] or str(numbers[i])))
            assert names[-1] not in self.nodes
            self.nodes[names[-1]] = Node(type_name, split, weights[i], values)
        self._texts += texts
        return names

    def _read_edges(self, file, entry, names):
        offsets, neighbors = file.items(12), file.items(13)
        rows, count = list(pairwise(offsets)), len(neighbors)
        assert len(rows) == len(names) * (3 if self.schema["held_out_edges"] else 1)
        types, times = file.items(14, "H") or [0] * count, file.items(15, "q") or [-(2**63)] * count
        weights, positions = file.items(16, "f") or [1] * count, file.items(19) or range(count)
        check_derived(file, entry, rows, len(names))
        check_time_order(file, rows, types)
        ranks = self._ranks(file, "edge", entry["edges"], [weights[p] for p in positions])
        by_position = dict(zip(positions, ranks, strict=True))
        for row, (begin, end) in enumerate(rows):
            keys = [(types[p], neighbors[p], times[p]) for p in range(begin, end)]
            assert keys == sorted(keys)
            for p, (type_number, neighbor, time) in enumerate(keys, begin):
                split, values = ["train", "valid", "test"][row // len(names)], by_position[p][2]
                assert by_position[p][:2] == (type_number, split)
                ends = names[row % len(names)], self._ids[neighbor]
                facts = self.types("edge")[type_number], split, weights[p], None if time == -(2**63) else time
                self.edges[Edge(*ends, *facts, tuple(values.items()))] += 1

    def _check_directory(self):
        listed = []
        for number, file in enumerate(self.files):
            hashes, handles = file.items(8, "Q"), file.items(9)
            assert hashes == sorted(hashes)
            assert all(h * len(self.files) >> 64 == number for h in hashes)
            assert file.texts(10, len(hashes)) == [self._texts[h] for h in handles]
            listed += handles
        assert sorted(listed) == list(range(len(self.nodes)))


def check_sums(groups, key, values):
    at = 0
    for group in groups:
        assert group[key] == add_in_order(values[at : at + group["count"]])
        at += group["count"]
    assert at == len(values)


def check_time_order(file, rows, types):
    times, neighbors, weights = file.items(15, "q"), file.items(13), file.items(16, "f")
    order = [
        position
        for begin, end in (rows if times else [])
        for position in sorted(range(begin, end), key=lambda p: (types[p], times[p], -p))
    ]
    assert (file.items(24), file.items(25)) == (order, [neighbors[p] for p in order])
    level, fences = [times[p] for p in order], []
    assert file.items(26, "q") == level
    while len(level) > 8:
        level = level[::8]
        fences += level + [0] * (-len(level) % 8)
    assert file.items(27, "q") == fences
    assert file.items(28, "d") == tree([weights[p] for p in order if weights], file.edge_arity)


def check_derived(file, entry, rows, node_count):
    popularity, weights = file.items(6, "f"), file.items(16, "f")
    roots = [math.sqrt(end - begin) for begin, end in rows[:node_count]]
    assert popularity == [float32(root * math.sqrt(root)) for root in roots]
    check_sums(entry["nodes"], "popularity", popularity)
    assert (file.items(7, "d"), file.items(17, "d")) == (tree(popularity), tree(weights, file.edge_arity))
    if weights:
        assert file.items(18, "f") == [max(weights[begin:end], default=0) for begin, end in rows]
        assert file.items(20, "d") == tree([weights[p] for p in file.items(19)], file.edge_arity)
