"""Where graph_partition's bytes come from: packed, encoded, in parts, and through pipes."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import os
import pty
import random
import re
import signal
import subprocess
import tarfile
import zipfile

import pytest

import harness
from partition_files import Graph

TEXT = "src,dst\nä,b\nb,東京😀\n"
PAIRS = [("b", "東京😀"), ("ä", "b")]
DATA = TEXT.encode()
LINES = DATA.splitlines(keepends=True)


def zstd(data, *options):
    return subprocess.run(["zstd", "-c", *options], input=data, capture_output=True, check=True).stdout


def lz4(data):
    return subprocess.run(["lz4", "-c"], input=data, capture_output=True, check=True).stdout


CODECS = {"gzip": gzip.compress, "zstd": zstd, "xz": lzma.compress, "bzip2": bz2.compress, "lz4": lz4}


def tar(data):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        entry = tarfile.TarInfo("edges.csv")
        entry.size = len(data)
        archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def zipped(data):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("edges.csv", data)
    return packed.getvalue()


WAYS = {
    "zstd in frames": lambda: b"".join(map(zstd, [b"", *LINES])),
    "zstd after a skippable frame": lambda: b"\x50\x2a\x4d\x18\x02\0\0\0ab" + zstd(DATA),
    "gzip with padding": lambda: gzip.compress(b"") + gzip.compress(DATA) + bytes(100),
    "two marks": lambda: 2 * codecs.BOM_UTF8 + DATA,
}


@pytest.mark.parametrize("way", WAYS)
def test_empty_members_padding_and_marks_do_no_harm(load, way):
    assert load(edges=WAYS[way]()).pairs() == PAIRS


@pytest.mark.parametrize("codec", CODECS)
def test_a_codec_is_found_from_the_bytes(load, codec):
    """One part has several members, one is empty, and one takes many reads."""
    pack, rng = CODECS[codec], random.Random(0)
    pairs = [(rng.randbytes(16).hex(), "b") for _ in range(5000)]
    parts = [b"".join(map(pack, LINES)), pack(b""), pack("".join(f"{a},{b}\n" for a, b in pairs).encode())]
    for i, part in enumerate(parts):
        load.file(f"part-{i}", part)
    assert load("--edges", "part-*").pairs() == sorted(PAIRS + pairs)


@pytest.mark.parametrize("codec", CODECS)
def test_damage_is_found_in_every_codec(load, codec):
    first, second = CODECS[codec](DATA), CODECS[codec](b"c,d\n")
    whole = first + second

    def flipped(at):
        return whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]

    flips = [flipped(len(first) // 2), flipped(len(first) - 6), flipped(len(first)), flipped(len(whole) - 6)]
    cuts = [first[:12], first[:-1], first + second[:2], first + second[:4], whole[:-1]]
    for data in [*flips, *cuts, first + b"\n", first + b"c,d\n", first + b"c,d\n" + second]:
        message = load.error("--skip_bad_rows", edges=data)
        assert re.search(f"edges.csv: the {codec} data is (damaged|truncated)", message), data


def test_linked_lz4_blocks_are_read_rightly_or_refused(load):
    """The last block copies its node from the first, as in a file whose writer has flushed."""

    def frame(*blocks):
        sized = b"".join(len(block).to_bytes(4, "little") + block for block in blocks)
        return b"\x04\x22\x4d\x18\x40\x40\xc0" + sized + bytes(4)

    first, other, tail = b"\xf0\x00src,dst\nabcd,e\n", b"\x40f,g\n", b"\xc0,the_target\n"
    assert "lz4 -dc" in load.error("--skip_bad_rows", edges=frame(first, other, b"\x00\x0b\x00" + tail))
    assert load(edges=frame(first, b"\x00\x07\x00" + tail)).pairs() == [("abcd", "e"), ("abcd", "the_target")]


@pytest.mark.parametrize("encoding", ["utf-16le", "utf-16be", "utf-32le", "utf-32be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_a_wide_encoding_must_be_named(load, encoding, mark):
    data = (mark + TEXT).encode(encoding)
    assert "--encoding utf-16" in load.error("--skip_bad_rows", edges=data)
    assert load("--encoding", encoding[:6] if mark else encoding, edges=data).pairs() == PAIRS


def test_a_mark_is_dropped_if_the_encoding_names_the_byte_order(load):
    assert load("--encoding", "utf-16be", edges=("\ufeff" + TEXT).encode("utf-16be")).pairs() == PAIRS


@pytest.mark.parametrize(
    "text", ["id\né\n", "id,é\n1,2\n", "id,label\n1,é\n", "id,type\n1,é\n", "id,c:category\n1,é\n"]
)
def test_text_that_is_not_utf_8_asks_for_its_encoding(load, text):
    assert "--encoding" in load.error(nodes=text.encode("cp1252"), edges="1,1\n")


@pytest.mark.parametrize(
    ("pack", "encoding"), [(gzip.compress, "utf-8"), (zstd, "utf-16"), (bytes, "utf-16"), (zstd, "gb18030")]
)
def test_characters_survive_the_ends_of_buffers(load, pack, encoding):
    rng = random.Random(0)
    names = ["".join(rng.choices("aé東😀", k=rng.randrange(1, 30))) for _ in range(99)]
    pairs = [tuple(rng.choices(names, k=2)) for _ in range(9000)]
    text = "src,dst\n" + "".join(f"{a},{b}\n" for a, b in pairs)
    assert load("--encoding", encoding, edges=pack(text.encode(encoding))).pairs() == sorted(pairs)


@pytest.mark.parametrize(("saved", "given"), [("cp1252",) * 2, ("latin1",) * 2, ("utf-8-sig", "latin1")])
def test_an_encoding_can_be_named_but_a_mark_wins(load, saved, given):
    assert load("--encoding", given, edges="src,dst\nä,é\n".encode(saved)).pairs() == [("ä", "é")]


def test_an_unknown_encoding_is_a_wrong_call(load):
    assert '"klingon" is unknown' in load.error("--encoding", "klingon", edges=TEXT, status=2)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: zstd(DATA)[:-2], "edges.csv: the zstd data is truncated"),
        (lambda: zstd(DATA)[:-4] + bytes(4), "edges.csv: the zstd data is damaged"),
        (lambda: zstd(DATA, "--long=28"), "zstd -dc --long=31"),
        (lambda: gzip.compress(DATA) + b"c,d\n", "edges.csv: the gzip data is damaged"),
        (lambda: gzip.compress(b"PAR1\x15\x04\x15\0"), "a Parquet or Arrow file: give it, uncompressed, to"),
        (lambda: b"ORC\x11\0\0\n\x06", "an ORC file: save the table as Parquet, as with python -c"),
        (lambda: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0", "an Excel workbook"),
        (lambda: b"\x93NUMPY\x01\0", "--numpy"),
        (lambda: zipped(DATA), "a zip archive or a spreadsheet"),
        (lambda: tar(DATA), "a tar archive"),
        (lambda: lzma.compress(lzma.compress(DATA)), "compressed twice"),
        (lambda: gzip.compress(gzip.compress(DATA)), "compressed twice"),
    ],
)
def test_damage_and_other_formats_are_named(load, make, words):
    assert words in load.error("--skip_bad_rows", edges=make())


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (TEXT.encode("utf-16")[:-1], "line 3: the file ends within a character of the --encoding utf-16"),
        (TEXT.encode("utf-16") + b"\0\xdc,\0", "edges.csv, line 4: the text is not in the --encoding utf-16"),
    ],
)
def test_text_must_be_in_the_encoding_that_is_named(load, data, words):
    assert words in load.error("--skip_bad_rows", "--encoding", "utf-16", edges=data)


@pytest.mark.parametrize("codec", ["snappy", "lz4"])
def test_hadoop_codecs_are_known_by_their_suffix(load, codec):
    assert "hadoop fs -text" in load.error("--edges", load.file(f"e.{codec}", b"\0\0\0\x09abc"))


@pytest.mark.parametrize("name", ["ORCID", "ORC", "PAR1", "BZh9"])
def test_text_may_start_like_another_format(load, name):
    assert load("--columns", "src,dst", edges=f"{name},b\n").pairs() == [(name, "b")]


@pytest.fixture
def parts(load):
    files = {
        "day=1/part-0.csv": LINES[0] + LINES[1],
        "day=1/part-1.csv.gz": gzip.compress(LINES[0] + LINES[2]),
        "day=1/part-2.csv": b"",
        "day=1/_SUCCESS": b"{}",
        "day=1/.part-0.csv.crc": b"crc\0",
        "day=1/_temporary/part-9.csv": b"src,dst\nx,x\n",
        "day=2/part-0.csv": b"src,dst\ny,z\n",
        "_SUCCESS": b"{}",
    }
    for name, contents in files.items():
        (load.folder / "out" / name).parent.mkdir(parents=True, exist_ok=True)
        load.file(f"out/{name}", contents)
    return load


@pytest.mark.parametrize("word", ["out/day=1", "out/day=1/", "out/day=1/*", "./o?t/*[1]/part-*", "*/day=1/"])
def test_a_folder_or_a_pattern_gives_its_parts(parts, word):
    assert parts("--edges", word).pairs() == PAIRS


@pytest.mark.parametrize("word", ["out", "out/*", "{}/out/*/part-*"])
def test_a_pattern_reaches_into_several_folders(parts, word):
    assert parts("--edges", word.format(parts.folder)).pairs() == sorted([*PAIRS, ("y", "z")])


@pytest.mark.parametrize(
    ("word", "words"),
    [
        (
            ".",
            "is a folder within a folder of parts, and not named as day=1 is: give a pattern such as './*'",
        ),
        ("out/*/*.tsv", "no file matches out/*/*.tsv"),
        ("absent/*", "no file matches absent/*"),
        ("empty", "the folder empty has no files"),
    ],
)
def test_a_word_that_gives_no_parts_is_an_error(parts, word, words):
    (parts.folder / "empty").mkdir()
    assert words in parts.error("--edges", word)


def test_an_existing_path_is_no_pattern(load):
    load.file("e1.csv", "x,y\n")
    assert load("--edges", load.file("e[1].csv", TEXT)).pairs() == PAIRS


def start(folder, *args, **how):
    command = [harness.program_path("graph_partition"), "--output", "G", *args]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **how)


def finish(process, data=None):
    try:
        log = process.communicate(data, harness.TIME_LIMIT)[1].decode()
    finally:
        process.kill()
    return process.returncode, log


def test_standard_input_may_be_packed_and_larger_than_memory(tmp_path):
    rng = random.Random(0)
    pairs = [(rng.randbytes(60).hex(), "hub") for _ in range(9000)]
    data = gzip.compress("\n".join(map(",".join, [("src", "dst"), *pairs])).encode())
    process = start(tmp_path, "--edges", "-", "--memory_limit", "256K", stdin=subprocess.PIPE)
    status, log = finish(process, data)
    assert status == 0, log
    assert Graph(tmp_path / "G").pairs() == sorted(pairs)


def test_standard_input_is_read_once_and_never_from_a_terminal(tmp_path):
    status, log = finish(start(tmp_path, "--nodes", "-", "--edges", "-", stdin=subprocess.PIPE), b"id\n1\n")
    assert (status, "only one of the inputs" in log) == (2, True)
    ends = pty.openpty()
    status, log = finish(start(tmp_path, "--edges", "-", stdin=ends[1]))
    for end in ends:
        os.close(end)
    assert (status, "standard input is a terminal" in log) == (2, True)


def test_a_substituted_process_may_have_ended_already(tmp_path):
    reading, writing = os.pipe()
    os.write(writing, DATA)
    os.close(writing)
    status, log = finish(start(tmp_path, "--edges", f"/dev/fd/{reading}", pass_fds=[reading]))
    os.close(reading)
    assert status == 0, log
    assert Graph(tmp_path / "G").pairs() == PAIRS


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_named_pipe_is_waited_for_until_ctrl_c(tmp_path, interrupted):
    os.mkfifo(tmp_path / "pipe")
    process, opened = start(tmp_path, "--edges", "pipe"), []

    def has_reader():
        with contextlib.suppress(OSError):
            opened.append(os.open(tmp_path / "pipe", os.O_WRONLY | os.O_NONBLOCK))
        return opened

    harness.wait_until(has_reader, "graph_partition to open the pipe")
    with os.fdopen(opened[0], "wb", buffering=0) as pipe:
        pipe.write(DATA)
        if interrupted:
            process.send_signal(signal.SIGINT)
        else:
            pipe.close()
        status, log = finish(process)
    if interrupted:
        assert "interrupted by SIGINT" in log
        assert not (tmp_path / "G").exists()
    else:
        assert status == 0, log
        assert Graph(tmp_path / "G").pairs() == PAIRS


def test_a_feature_in_another_encoding_is_refused_unless_it_is_declared_bytes(load):
    nodes = "id,title\n1,Été\n".encode("latin1")
    assert "--encoding" in load.error("--skip_bad_rows", nodes=nodes, edges="1,1\n")
    assert load("--column", "title:bytes", nodes=nodes, edges="1,1\n").values("title") == {"1": b"\xc9t\xe9"}
