"""Loads libpontis and declares its functions. ctypes releases the GIL for each call."""

import ctypes
import os
import sys
from pathlib import Path
from typing import Any

from ._errors import BY_CODE, Error, InvalidError

NODES, EDGES = 0, 1
ANY_TYPE = 2**32 - 1
ANY_SPLIT = 255
ALL = 2**64 - 1
SPLITS = ("none", "train", "valid", "test")

_TYPES: dict[str, Any] = {
    "v": None,
    "p": ctypes.c_void_p,
    "e": ctypes.c_void_p,  # an error, which is raised
    "s": ctypes.c_char_p,
    "i": ctypes.c_int,
    "u": ctypes.c_uint32,
    "n": ctypes.c_uint64,  # and size_t
}
# The functions by signature: a letter of _TYPES for what they return, and then one for each argument.
_CALLS = {
    "s": "version",
    "ip": "error_code graph_has_edge_times graph_has_typed_ids",
    "sp": "error_message",
    "vp": "error_free conf_free graph_close options_free result_free blocks_free loader_free",
    "ep": "conf_new options_new result_new blocks_new",
    "epss": "conf_set options_set",
    "epp": "graph_open loader_next find_overlaps",
    "np": "graph_fingerprint graph_partitions graph_shards feature_count result_rows result_items "
    "blocks_hops loader_batches_per_epoch batch_number",
    "npiui": "graph_count",
    "ipi": "graph_has_weights",
    "upi": "type_count",
    "spiu": "type_name",
    "episp": "type_find",
    "upu": "type_reverse",
    "spn": "feature_name",
    "ipn": "feature_entity feature_storage feature_label_kind",
    "upn": "feature_type",
    "npn": "feature_width feature_class_count blocks_rows",
    "spnn": "feature_class_name",
    "eppppn": "options_exclude_edges",
    "eppn": "options_set_cutoffs",
    "pp": "result_status result_offsets result_degrees result_nodes result_sources result_edges result_types "
    "result_splits result_weights result_times result_values blocks_nodes blocks_node_seeds",
    "ppn": "blocks_offsets blocks_neighbors blocks_edges blocks_types blocks_weights blocks_times "
    "blocks_coefficients blocks_self_coefficients",
    "eppnp": "find_nodes node_ids numbered_node_ids describe_nodes describe_edges",
    "epupnp": "find_numbered_nodes",
    "eppppnpp": "find_edges",
    "epnnpp": "sample_nodes sample_edges",
    "epipp": "pass_length",
    "epinnnpp": "pass_read",
    "eppnpp": "degrees subgraph",
    "eppnnpp": "neighbors",
    "eppnnnpp": "sample_neighbors walk sample_negatives",
    "epispnp": "features",
    "eppnsnpp": "sample_blocks",
    "epsnpp": "loader_new",
    "epppn": "loader_take",
}


def _find_home() -> Path:
    """The folder with lib/ and bin/: the installed package, or for the bare sources a build folder."""
    build = os.environ.get("PONTIS_BUILD") or Path(__file__).resolve().parent / "../../../build"
    for folder in map(Path, [*sys.modules["pontis"].__path__, build]):
        if (folder / "lib" / "libpontis.so").exists():
            return folder.resolve()
    raise ImportError(f"libpontis is not in {build}: install the package with pip, or run tools/setup.sh")


def _raise_error(error: int | None, *_: object) -> None:
    if error:
        kind = BY_CODE.get(lib.pontis_error_code(error), Error)
        message = lib.pontis_error_message(error).decode(errors="backslashreplace")
        lib.pontis_error_free(error)
        raise kind(message)


def _load(path: Path) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(path))
        for signature, names in _CALLS.items():
            for name in names.split():
                function = getattr(library, f"pontis_{name}")
                function.restype, *arguments = (_TYPES[letter] for letter in signature)
                function.argtypes = arguments
                if signature[0] == "e":
                    function.errcheck = _raise_error
    except (OSError, AttributeError) as cause:
        raise ImportError(
            f"libpontis cannot be loaded: {cause}. On Debian or Ubuntu, tools/setup.sh in a checkout "
            "of Pontis installs the system libraries that it needs, and builds it anew"
        ) from None
    return library


HOME = _find_home()
lib = _load(HOME / "lib" / "libpontis.so")


def create(function: Any, *arguments: object) -> int:
    """Calls a function whose last argument receives a pointer."""
    out = ctypes.c_void_p()
    function(*arguments, ctypes.byref(out))
    return out.value or 0


def encode(value: object) -> bytes:
    """The text of a name or an option's value."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if "\0" in text:
        raise InvalidError(f"{text!r} holds a NUL character")
    return text.encode(errors="surrogateescape")


def decode(text: bytes) -> str:
    return text.decode(errors="surrogateescape")
