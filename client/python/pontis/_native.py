"""The one binding of the C API. cffi reads its functions and constants from the headers, so none is copied.

Each call releases the GIL. Every symbol and C type is looked up at import: cffi takes a lock for a first
look-up, which a finalizer or a forked child might find held.
"""

import functools
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias

import cffi

from ._errors import BY_CODE, Error, InvalidError

Pointer: TypeAlias = Any


def _find_files() -> tuple[Path, Path]:
    """The folders with lib/ and bin/, and with include/: the package, or a build folder and client/."""
    client = Path(__file__).resolve().parent.parent.parent
    build = Path(os.environ.get("PONTIS_BUILD") or client.parent / "build")
    installed = [(Path(folder), Path(folder)) for folder in sys.modules["pontis"].__path__]
    for home, headers in [*installed, (build, client)]:
        if (home / "lib" / "libpontis.so").exists():
            return home.resolve(), headers
    raise ImportError(f"libpontis is not in {build}: install the package with pip, or run tools/setup.sh")


def load(library: Path, header: str, base: Any = None) -> tuple[Any, SimpleNamespace]:
    """cffi has no preprocessor, so of the header's directives only those that define a number stay."""
    header = re.sub(r"#ifdef __cplusplus.*?#endif", "", header, flags=re.DOTALL)
    header = re.sub(r"UINT(\d+)_MAX", lambda match: str(2 ** int(match[1]) - 1), header)
    ffi = cffi.FFI()
    if base:
        ffi.include(base)
    ffi.cdef(re.sub(r"^#(?!define \w+ \d).*|^PONTIS_API", "", header, flags=re.MULTILINE))
    try:
        # cffi would unload the library when Python exits, while gRPC's threads may still run in it.
        opened = ffi.dlopen(str(library), ffi.RTLD_NOW | ffi.RTLD_NODELETE)
        return ffi, SimpleNamespace(**{name: getattr(opened, name) for name in dir(opened)})
    except (OSError, AttributeError) as cause:
        raise ImportError(
            f"{library.stem} cannot be loaded: {cause}. On Debian or Ubuntu, tools/setup.sh in a checkout "
            "of Pontis installs the system libraries that it needs, and builds it anew"
        ) from None


HOME, _headers = _find_files()
_api = "".join((_headers / "include/pontis" / name).read_text("utf-8") for name in ("pontis.h", "table.h"))
ffi, lib = load(HOME / "lib" / "libpontis.so", _api)

NODES, EDGES, ANY_TYPE, ALL = lib.PONTIS_NODES, lib.PONTIS_EDGES, lib.PONTIS_ANY_TYPE, lib.PONTIS_ALL
SPLITS = ("none", "train", "valid", "test")
CODE_NAMES: dict[int, str] = ffi.typeof("pontis_code").elements
_STRING = ffi.typeof("char[]")


@functools.cache
def load_tables() -> SimpleNamespace:
    """libpontis_tables has the importer and its libraries, so only a writer loads it."""
    folder = _headers if _headers.resolve() == HOME else _headers.parent / "tools" / "update"
    header = (folder / "include/pontis/tables.h").read_text("utf-8")
    return load(HOME / "lib" / "libpontis_tables.so", header, ffi)[1]


def _to_c(ctype: Any, value: Any) -> Any:
    if ctype.kind != "pointer" or isinstance(value, (ffi.CData, bytes)):
        return value
    if isinstance(value, list):
        return [ffi.new(_STRING, item) if isinstance(item, bytes) else item for item in value]
    return ffi.NULL if value is None else ffi.from_buffer(ctype, value)


def invoke(function: Any, *arguments: object) -> Any:
    """For a pointer it also takes None, a contiguous array, or a list of pointers or of bytes."""
    return function(*[_to_c(*pair) for pair in zip(ffi.typeof(function).args, arguments, strict=True)])


def call(function: Any, *arguments: object) -> None:
    """Invokes a function that returns a pontis_error, and raises that."""
    if error := invoke(function, *arguments):
        kind = BY_CODE.get(CODE_NAMES[lib.pontis_error_code(error)], Error)
        message = ffi.string(lib.pontis_error_message(error)).decode(errors="backslashreplace")
        lib.pontis_error_free(error)
        raise kind(message)


def call_out(function: Any, *arguments: object) -> Any:
    """Calls a function whose last parameter is `out`, and gives what it stored there."""
    out = ffi.new(ffi.typeof(function).args[-1])
    call(function, *arguments, out)
    return out[0]


def encode(value: object) -> bytes:
    """The text of a name or an option's value."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if "\0" in text:
        raise InvalidError(f"{text!r} holds a NUL character")
    return text.encode(errors="surrogateescape")


@contextmanager
def native_settings(kind: str, settings: Mapping[str, object]) -> Iterator[Pointer]:
    """A pontis_KIND with these set."""
    pointer = call_out(getattr(lib, f"pontis_{kind}_new"))
    try:
        for name, value in settings.items():
            call(getattr(lib, f"pontis_{kind}_set"), pointer, encode(name), encode(value))
        yield pointer
    finally:
        getattr(lib, f"pontis_{kind}_free")(pointer)


def decode(text: Pointer) -> str:
    return str(ffi.string(text), errors="surrogateescape")
