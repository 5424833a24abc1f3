"""--verify, on files that are damaged and then given the right checksums, so that only it can tell."""

import ctypes
import json
import math
import shutil
import struct
from array import array

import pytest

import harness
from importing import Importer, table
from partition_files import PACKED, TIME_ORDER, File

XXH3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
XXH3.argtypes, XXH3.restype = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64], ctypes.c_uint64

# The kind of each section, as docs/internals/format.md has it, and its items.
SECTIONS = {
    "numbers": (1, "Q"), "id offsets": (2, "I"), "id text": (3, "B"), "node weights": (4, "f"),
    "node sums": (5, "d"), "popularity": (6, "f"), "popularity sums": (7, "d"), "hashes": (8, "Q"),
    "handles": (9, "I"), "directory offsets": (10, "I"), "directory text": (11, "B"), "rows": (12, "I"),
    "neighbours": (13, "I"), "types": (14, "H"), "times": (15, "q"), "weights": (16, "f"), "sums": (17, "d"),
    "heaviest": (18, "f"), "ranked": (19, "I"), "ranked sums": (20, "d"), "values": (21, "B"),
    "missing": (23, "B"), "time order": (24, "I"), "timed neighbours": (25, "I"), "sorted times": (26, "q"),
    "fences": (27, "q"), "timed sums": (28, "d"),
}  # fmt: skip


def xxh3(data, seed=0):
    return XXH3(bytes(data), len(data), seed)


class Number(str):
    """A number of the manifest, as it is spelled."""


def fingerprint(value, seed=0):
    kinds = {str: 1, Number: 2, dict: 3, list: 4}
    seed = xxh3([kinds.get(type(value), 5 if value else 6)], seed)
    if isinstance(value, str):
        return xxh3(value.encode(), seed)
    for item in value if isinstance(value, (list, dict)) else []:
        seed = (
            fingerprint(value[item], xxh3(item.encode(), seed))
            if isinstance(value, dict)
            else fingerprint(item, seed)
        )
    return xxh3(b"", seed)


def pack(data):
    """The bits of an item, and the section."""
    values = array("I", data)
    bits = max(max(values).bit_length(), 1)
    number = sum(value << i * bits for i, value in enumerate(values))
    return bits, number.to_bytes(-(-len(values) * bits // 8), "little") + struct.pack(
        "<QII", len(values), 0, 0
    )


class Forgery:
    """The first partition of a graph. Change its arrays or its entry in the manifest, and save it."""

    def __init__(self, folder):
        self.folder, self.manifest = folder, json.loads((folder / "manifest.json").read_text())
        self.entry = self.manifest["graph"]["partitions"][0]
        file = File(folder, 0, self.entry)
        self.sections, self.packed, self.arrays = file.sections, set(file.packed_bits), {}

    def __getitem__(self, name):
        """A section by its name, or by its name and its column's."""
        name, column = (name, None) if isinstance(name, str) else name
        columns = [c["name"] for c in self.manifest["graph"]["schema"]["columns"]]
        key = SECTIONS[name][0], columns.index(column) if column else 0
        return self.arrays.setdefault(key, array(SECTIONS[name][1], self.sections[key][1]))

    def save(self):
        entries, body, start = b"", b"", 32 + 40 * len(self.sections)
        for key, (item_size, old) in self.sections.items():
            data = bytes(self.arrays.get(key, old))
            flags, size, data = (1 | PACKED, *pack(data)) if key[0] in self.packed else (1, item_size, data)
            body += bytes(-(start + len(body)) % 64)
            entries += struct.pack(
                "<HHIQQQQ", key[0], flags, key[1], size, start + len(body), len(data), xxh3(data)
            )
            body += data
        head = struct.pack("<8sIIQQ", b"PONTISP\n", 1, 0, len(self.sections), start + len(body)) + entries
        self.entry.update(bytes=start + len(body), checksum=f"{xxh3(head):016x}")
        (self.folder / f"part-00000-{self.entry['checksum']}.pontis").write_bytes(head + body)
        spelled = json.loads(json.dumps(self.manifest["graph"]), parse_int=Number, parse_float=Number)
        self.manifest["fingerprint"] = f"{fingerprint(spelled):016x}"
        (self.folder / "manifest.json").write_text(json.dumps(self.manifest))


def build(folder, *options, types="ab"):
    """Every node has two edges, which differ in time, to each of the next three."""
    names = [f"n{i:03}" if i % 2 else i for i in range(200)]
    nodes = [[name, 1 + i % 3, "1 2", 5, "k", "text"] for i, name in enumerate(names)]
    edges = [
        [
            name,
            names[(i + step) % 200],
            types[step % len(types)],
            1 + time,
            time,
            "test" if i % 9 == 0 else "",
            i + step,
        ]
        for i, name in enumerate(names)
        for step in (1, 2, 3)
        for time in (0, 1)
    ]
    columns = ["id", "weight", "x:dense", "i:int64", "c:category", "b:bytes"]
    load = Importer(folder)
    load(
        "--num_partitions", 2, *options,
        nodes=table([columns, *nodes, *([f"m{i:03}", 1, "", "", "", ""] for i in range(20))]),
        edges=table([["src", "dst", "type", "weight", "time", "split", "e"], *edges]),
    )  # fmt: skip
    return load


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return build(tmp_path_factory.mktemp("whole"), "--undirected")


@pytest.fixture
def folder(whole, tmp_path):
    return shutil.copytree(whole.output, tmp_path / "copy")


def verify(folder, *options, status=0):
    return harness.run("graph_partition", "--verify", folder, *options, status=status)


def refusal(folder, damage):
    forgery = Forgery(folder)
    damage(forgery)
    forgery.save()
    done = verify(folder, status=1)
    assert not done.stdout
    return done.stderr


def test_a_whole_graph_passes(whole, folder):
    report = json.loads(verify(folder, "--json").stdout)
    assert report["verified"] == str(folder)
    for key in ("fingerprint", "nodes", "edges", "counts", "schema", "bytes"):
        assert report[key] == whole.summary[key]
    Forgery(folder).save()
    assert verify(folder).stdout.startswith(f"verified   {folder} in ")


def add(section, at=0, amount=1):
    def damage(forgery):
        forgery[section][at] += amount

    return damage


def put(section, at, value):
    def damage(forgery):
        forgery[section][at] = value

    return damage


def swap(section, a, b):
    def damage(forgery):
        items = forgery[section]
        items[a], items[b] = items[b], items[a]

    return damage


def add_to_group(entity, key):
    def damage(forgery):
        forgery.entry[entity][0][key] += 1

    return damage


def move_to_the_next_group(forgery):
    forgery.entry["edges"][0]["count"] -= 1
    forgery.entry["edges"][1]["count"] += 1


def spell_a_number(forgery):
    forgery["id text"][:4] = array("B", b"1234")


def mark_as_missing(column):
    def damage(forgery):
        forgery["missing", column][0] |= 1

    return damage


def give_two_nodes_one_id(forgery):
    """Both are listed rightly, so the directory is complete."""
    offsets, hashes, handles = forgery["directory offsets"], forgery["hashes"], forgery["handles"]
    numbers = forgery["numbers"]
    at = next(i for i in range(len(hashes) - 1) if offsets[i] == offsets[i + 2])
    hashes[at + 1], numbers[handles[at + 1]] = hashes[at], numbers[handles[at]]


def drop_an_entry(forgery):
    for section in ("hashes", "handles", "directory offsets"):
        forgery[section].pop()
    del forgery["directory text"][forgery["directory offsets"][-1] :]


def drop_a_neighbour(forgery):
    forgery["neighbours"].pop()


def retarget_a_last_edge(forgery):
    last = next(offset for offset in forgery["rows"] if offset) - 1
    forgery["neighbours"][last] += 1


def put_the_first_slots_out_of_order(forgery):
    for section in ("time order", "timed neighbours", "sorted times"):
        swap(section, 1, 2)(forgery)


def without_time_order(damage):
    """Or the copies in it would show the damage first."""

    def change(forgery):
        forgery.sections = {key: section for key, section in forgery.sections.items() if key[0] < TIME_ORDER}
        damage(forgery)

    return change


DAMAGE = [
    (put("neighbours", 0, 220), '"neighbours" points outside the graph'),
    (put("weights", 0, -1), "negative or endless weight"),
    (put("weights", 0, math.inf), "negative or endless weight"),
    (drop_a_neighbour, '"neighbours" is missing or has the wrong size'),
    (put("id text", 0, 0xFF), "not a text id"),
    (put("id text", 1, 0), "not a text id"),
    (spell_a_number, "not a text id"),
    (add("numbers", -1), "gives a text id a number"),
    (add("numbers", 0, 1000), "does not list each node once"),
    (add("id text"), "does not list each node once"),
    (swap("handles", 0, 1), "does not list each node once"),
    (drop_an_entry, "does not list each node once"),
    (give_two_nodes_one_id, "lists an id twice"),
    (put("hashes", 5, 0), '"directory hashes" is out of order'),
    (put("hashes", -1, 2**64 - 1), "a hash of another partition"),
    (add("directory text"), "does not match its hash"),
    (put("neighbours", 0, 219), "not by type, neighbour and time"),
    (put("types", 0, 1), "not by type, neighbour and time"),
    (swap("times", 0, 1), "not by type, neighbour and time"),
    (add("heaviest"), '"heaviest" does not match the weights'),
    (add("popularity"), '"popularity" does not match the degrees'),
    (swap("ranked", 0, 1), '"ranked edges" does not match'),
    (add("ranked"), '"ranked edges" does not match'),
    (move_to_the_next_group, '"ranked edges" does not match'),
    (add("node weights"), '"node weight sums" holds a wrong sum'),
    (add("popularity sums"), '"popularity sums" holds a wrong sum'),
    (add("sums", -1), '"edge weight sums" holds a wrong sum'),
    (add("ranked sums"), '"ranked sums" holds a wrong sum'),
    (add_to_group("nodes", "weight"), "the weight of its nodes of type node is not the manifest's"),
    (add_to_group("nodes", "popularity"), "the popularity of its nodes"),
    (add_to_group("edges", "weight"), "the weight of its edges of type a"),
    *((mark_as_missing(column), "marks a row that has values") for column in "xicb"),
    (put_the_first_slots_out_of_order, '"time order" does not list the edges by time'),
    (put("time order", 0, 100), '"time order" does not list the edges by time'),
    (put("timed neighbours", 0, 220), '"timed neighbours" points outside the graph'),
    (add("timed neighbours"), '"timed neighbours" does not match'),
    (add("sorted times", 1), '"sorted times" does not match'),
    (add("fences"), '"time fences" does not match'),
    (add("timed sums"), '"timed sums" holds a wrong sum'),
    (without_time_order(add("times", 0, -1)), "lacks its reverse"),
    (without_time_order(swap("weights", 0, 1)), "lacks its reverse"),
    (add(("values", "e")), "lacks its reverse"),
    (without_time_order(retarget_a_last_edge), "lacks its reverse"),
]


@pytest.mark.parametrize(("damage", "words"), DAMAGE)
def test_damage_is_found(folder, damage, words):
    assert words in refusal(folder, damage)


def test_added_reverses_are_compared(tmp_path):
    folder = build(tmp_path, "--reverse").output
    verify(folder)
    assert "lacks its reverse" in refusal(folder, without_time_order(add("times", 0, -1)))


def test_splits_are_checked_where_there_is_one_type(tmp_path):
    folder = build(tmp_path, types="a").output
    verify(folder)
    assert '"row offsets" does not match' in refusal(folder, move_to_the_next_group)


def test_ids_of_different_types_may_be_equal(load):
    load("--edges", "user:likes:item=" + load.file("likes.csv", "src,dst\n1,1\na,a\n"), "--wide_handles")
    assert json.loads(verify(load.output, "--json").stdout)["nodes"] == 4


def test_a_file_that_is_changed_or_gone_is_named(folder):
    path = max(folder.glob("part-*"))
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    assert f"{path}: damaged" in verify(folder, status=1).stderr
    path.unlink()
    assert str(path) in verify(folder, status=1).stderr
