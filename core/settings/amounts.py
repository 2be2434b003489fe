"""Amounts of CPU, memory and storage, spelt as the API server stores them, or each `up` would see a change."""

import math
import re
from fractions import Fraction
from typing import Annotated

from pydantic import BeforeValidator

DECIMAL = {unit: Fraction(1000) ** power for power, unit in enumerate(("m", "", *"kMGTP"), -1)}
BINARY = {unit: Fraction(1024) ** power for power, unit in enumerate(("", "Ki", "Mi", "Gi", "Ti", "Pi"))}
NUMBER = r"(\d{1,18}(?:\.\d{1,9})?|\.\d{1,9})"
LEAST_BYTES = 4 * 2**20  # no container starts with less, so such an amount has lost its unit


def canonical(amount: Fraction | int, units: dict[str, Fraction] = DECIMAL) -> str:
    """With the largest unit that leaves a whole number."""
    for unit, size in reversed(units.items()):
        if amount and amount % size == 0:
            return f"{amount // size}{unit}"
    return str(amount)


def _cores(value: object) -> str:
    found = re.fullmatch(rf"{NUMBER}(m?)", str(value))
    cores = Fraction(found[1]) * DECIMAL[found[2]] if found else Fraction(0)
    if not cores or cores % DECIMAL["m"]:
        raise ValueError("is not an amount of CPU such as 500m or 2")
    return canonical(cores)


def _bytes(value: object) -> str:
    found = re.fullmatch(rf"{NUMBER}([KMGTP]i|[kMGTP]|)", str(value))
    if not found:
        raise ValueError("is not a size such as 512Mi or 2Gi")
    units = BINARY if found[2].endswith("i") else DECIMAL
    size = math.ceil(Fraction(found[1]) * units[found[2]])
    if size < LEAST_BYTES:
        raise ValueError("is less than 4Mi: write a size with its unit, such as 512Mi or 2Gi")
    if size >= 2**60:
        raise ValueError("is too large")
    return canonical(size, units)


def _bytes_or_zero(value: object) -> str:
    return "0" if re.fullmatch(r"0([KMGTP]i?)?", str(value)) else _bytes(value)


Cores = Annotated[str, BeforeValidator(_cores)]
Bytes = Annotated[str, BeforeValidator(_bytes)]
BytesOrZero = Annotated[str, BeforeValidator(_bytes_or_zero)]
