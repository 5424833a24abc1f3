"""Python's values as the texts that a condition's parameters, times and durations are passed in."""

import math
import sys
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from ._errors import InvalidError
from ._native import Pointer, call, encode, ffi, lib


def value_text(value: object) -> str | None:
    """None is SQL's NULL, and so are NaN, NaT and NA."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):  # as Graph.values() gives a text
        return value.decode(errors="surrogateescape")
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value.astype(np.result_type(value, "datetime64[D]")))
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64):
        return str(int(value))
    if isinstance(value, float | np.floating | Decimal):
        number = float(value)
        if math.isnan(number):
            return None
        number = min(max(number, -sys.float_info.max), sys.float_info.max)  # no column holds an infinity
        # A class is found by its text, which for a whole number has no point.
        return str(int(value)) if number.is_integer() and abs(number) < 2**64 else repr(number)
    raise InvalidError(f"a value is a number, a text, a date or None, and not {type(value).__name__}")


def duration_text(value: object) -> object:
    if isinstance(value, timedelta | np.timedelta64):
        return f"{np.timedelta64(value) / np.timedelta64(1, 's'):.9f}s"
    return value


def value_texts(given: Any) -> list[str | None]:
    if isinstance(given, np.ndarray):
        given = given.ravel()  # one of no dimensions cannot be iterated
    is_list = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    return list(map(value_text, given if is_list else [given]))


def bind(options: Pointer, parameters: Mapping[str, Any]) -> None:
    if not isinstance(parameters, Mapping):
        raise InvalidError('parameters go by name, as in where="price < :most", parameters={"most": 10}')
    for name, given in parameters.items():
        values = [ffi.NULL if text is None else encode(text) for text in value_texts(given)]
        call(lib.pontis_options_bind, options, encode(name), values, len(values))
