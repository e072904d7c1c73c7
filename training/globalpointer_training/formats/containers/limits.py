"""Limits that keep a small file from costing much time or memory. Each is checked before the costly step."""

from ..records import MAX_RECORD_CHARACTERS, BadRecord

MAX_RECORD_VALUES, MAX_ROW_CELLS, MAX_RECORD_TAGS = 5_000_000, 100_000, 1_000_000
MAX_PACKING, HARMLESS_BYTES = 200, 50_000_000
VALUE_BYTES = 20  # What a line, a tag or a list's item counts for, however few bytes spell it.

TOO_LONG = f"is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters for one record"
TOO_MANY_VALUES = f"has more than the limit of {MAX_RECORD_VALUES:,} values for one record"
TOO_MANY_CELLS = f"has more than the limit of {MAX_ROW_CELLS:,} columns"
TOO_MANY_TAGS = f"has more than the limit of {MAX_RECORD_TAGS:,} pieces of markup for one record"


def refuse_bomb(packed: int, unpacked: int, packing: int = MAX_PACKING) -> None:
    if unpacked > max(HARMLESS_BYTES // MAX_PACKING, packed) * packing:
        raise BadRecord(f"unpacks to more than the limit of {packing:,} times its size")


def refuse_repeats(packed: int, written_out: int) -> None:
    """Workbooks and Parquet store a repeated text once, and real feeds repeat long ones in every row."""
    refuse_bomb(packed, written_out, 10 * MAX_PACKING)


def require_few_values(json_text: str) -> str:
    """Each value follows one of these marks, and takes a hundred times their room once it is parsed."""
    if len(json_text) > MAX_RECORD_VALUES and sum(map(json_text.count, ",[{")) > MAX_RECORD_VALUES:
        raise BadRecord(TOO_MANY_VALUES)
    return json_text
