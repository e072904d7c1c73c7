"""Numbers that keep the way in which their table showed them."""

import datetime
from typing import Any


class Shown:
    number_format = "General"  # Excel's code, such as 00000 or 0%.


class _ShownInt(Shown, int):
    def __str__(self) -> str:
        is_padded = not self.number_format.strip("0")  # As a postcode or an article's number is.
        return f"{int(self):0{len(self.number_format) if is_padded else 1}}"


class _ShownFloat(Shown, float):
    pass


class _ShownMoment(Shown, datetime.datetime):
    pass


def with_format(value: Any, number_format: str | None) -> Any:
    """The same value, from which a workbook that is written takes its format."""
    if number_format in (None, Shown.number_format) or type(value) not in (int, float, datetime.datetime):
        return value
    if isinstance(value, datetime.datetime):
        shown: Any = _ShownMoment.combine(value.date(), value.time())
    else:
        shown = _ShownInt(value) if isinstance(value, int) else _ShownFloat(value)
    shown.number_format = number_format
    return shown


def from_float32(value: Any) -> Any:
    """19.99, where widening the nearest float32 gives 19.989999771118164. It narrows to the same number again."""
    import numpy

    if isinstance(value, list):
        return list(map(from_float32, value))
    if isinstance(value, dict):
        return {key: from_float32(item) for key, item in value.items()}
    return float(str(numpy.float32(value))) if isinstance(value, float) else value
