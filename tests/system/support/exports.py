"""Exports and models, read as the docs describe them."""

import json
import struct

import numpy as np

from harness import trainer


def export(graph, model_dir, output, *options, status=0):
    """`graph` is a folder, or the options that open one."""
    return trainer(graph, model_dir, "--output", output, "--mode=export", *options, status=status)


def name_of(field):
    return json.loads(field) if field.startswith('"') else field


def lines_of(path):
    return path.read_bytes().decode().split("\n")[:-1]


def manifest_of(folder):
    return json.loads((folder / "export.json").read_text())


def read_embeddings(folder):
    """The ids, and a row for each."""
    manifest, ids, rows = manifest_of(folder), [], []
    for part in manifest["parts"]:
        path = folder / part["embedding"]["file"]
        if manifest["format"] == "npy":
            ids += lines_of(folder / part["id"]["file"])
            rows += list(np.load(path))
            continue
        lines = lines_of(path)
        if manifest["format"] == "word2vec":
            assert lines.pop(0) == f"{part['rows']} {manifest['dim']}"
        for line in lines:
            name, *values = line.split("\t" if manifest["format"] == "tsv" else " ")
            ids.append(name)
            rows.append(np.array(values, np.float32))
    assert len(ids) == len(set(ids)) == len(rows) == manifest["rows"]
    return [name_of(name) for name in ids], np.array(rows)


def read_predictions(folder):
    """A dict of columns for each id."""
    rows = {}
    for part in manifest_of(folder)["parts"]:
        header, *lines = (line.split("\t") for line in lines_of(folder / part["predictions"]["file"]))
        rows |= {
            name_of(line[0]): dict(zip(map(name_of, header[1:]), line[1:], strict=True)) for line in lines
        }
    return rows


def read_model(model_dir):
    """The description in model.bin, and its variables by name and layer."""
    data = (model_dir / "model.bin").read_bytes()
    length, count = struct.unpack_from("<2Q", data, 16)
    description = json.loads(data[32 : 32 + length - 1])
    weights = np.frombuffer(data, "<f4", count, 32 + length)
    variables = {}
    for variable in description["variables"]:
        values, weights = np.split(weights, [variable["rows"] * variable["cols"]])
        variables[variable["name"], variable["layer"]] = values.reshape(variable["rows"], -1)
    return description, variables
