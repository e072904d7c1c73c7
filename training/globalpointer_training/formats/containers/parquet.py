"""Parquet files, a batch at a time. pyarrow is slow to import, so other formats do without it."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any

from ...core.errors import InputError
from ..records import MAX_RECORD_CHARACTERS, BadRecord, as_text
from ..spooling import spooled
from .files import File
from .hub import with_names
from .limits import HARMLESS_BYTES, VALUE_BYTES, refuse_bomb, refuse_repeats
from .markers import MARKER, PLACES, Marker, before_types
from .numbers import from_float32
from .rows import Rows, from_cells

_ROWS_READ, _ROWS_MEASURED, _ROWS_WRITTEN = 256, 8192, 4096
_BUFFER_BYTES, _BATCH_BYTES = 1 << 20, 1 << 23


def fits(file: File) -> bool:
    return file.magic.startswith(b"PAR1\x15")


def read(file: File) -> Rows:
    import pyarrow

    def valid(items: Iterator[Any]) -> Iterator[Any]:
        try:
            yield from items
        except (pyarrow.ArrowException, OSError) as error:
            raise InputError(f"{file.name} is not a valid Parquet file: {error}") from None

    try:
        table = _open(stream := file.seekable())
        said = json.loads((table.schema_arrow.metadata or {}).get(MARKER.encode(), "{}"))
    except (pyarrow.ArrowException, OSError, json.JSONDecodeError) as error:
        raise InputError(f"{file.name} is not a valid Parquet file: {error}") from None
    file.context.schema = table.schema_arrow
    file.context.took(document="a row")
    placed = ((f"{file.name}, row {number}", row) for number, row in enumerate(valid(_rows(table, stream)), 1))
    names = table.schema_arrow.names
    marker = Marker(**said) if "inputs" in said else before_types(said.get("text"), said.get("types", []), names)
    return from_cells(file.name, names, placed, file.context, marker)


def _open(stream: IO[bytes], **options: Any) -> Any:
    import pyarrow.parquet

    return pyarrow.parquet.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, **options)


def _batches(table: Any, stream: IO[bytes]) -> Iterator[Any]:
    """Each group of rows is first measured with its repeated texts still coded, and then read in batches that fit."""
    groups = [table.metadata.row_group(number) for number in range(table.num_row_groups)]
    chunks = [[group.column(index) for index in range(group.num_columns)] for group in groups]
    every = list(chain(*chunks))
    packed, rows = sum(chunk.total_compressed_size for chunk in every), sum(group.num_rows for group in groups)
    list_items = sum(chunk.num_values for chunk in every) - rows * table.metadata.num_columns
    refuse_bomb(packed, max(sum(chunk.total_uncompressed_size for chunk in every), VALUE_BYTES * (rows + list_items)))
    written_out = rows_before = 0
    for number, (group, columns) in enumerate(zip(groups, chunks, strict=True)):
        texts = [chunk for chunk in columns if chunk.physical_type == "BYTE_ARRAY"]
        coded = [chunk.path_in_schema for chunk in texts if chunk.has_dictionary_page and not _is_delta(chunk)]
        count = min(_ROWS_MEASURED, _BATCH_BYTES * group.num_rows // (group.total_byte_size + 1) + 1)
        if shared := sum(chunk.total_uncompressed_size for chunk in texts if "DELTA_BYTE_ARRAY" in chunk.encodings):
            count = min(count, max(4, 4 * HARMLESS_BYTES // shared))  # Each of these may repeat the text before it.
        largest = 1
        for batch in _open(stream, metadata=table.metadata, read_dictionary=coded).iter_batches(count, [number]):
            sizes: Any = sum(map(_sizes, batch.columns))
            if (largest := max(largest, int(sizes.max()))) > MAX_RECORD_CHARACTERS:
                row = rows_before + int(sizes.argmax()) + 1
                raise BadRecord(f"row {row} is larger than the limit of {MAX_RECORD_CHARACTERS:,} bytes for one record")
            refuse_repeats(packed, written_out := written_out + int(sizes.sum()))
            rows_before += len(sizes)
        yield from table.iter_batches(min(_ROWS_READ, _BATCH_BYTES // largest + 1), [number])


def _is_delta(chunk: Any) -> bool:
    return any(encoding.startswith("DELTA") for encoding in chunk.encodings)


def _sizes(cells: Any) -> Any:
    """About how many bytes each cell takes when it is written out."""
    import numpy as np
    from pyarrow import BaseExtensionType, compute, list_, struct, types

    def numbers(array: Any) -> Any:
        """With 0 for null. Arrow's own `fill_null` and `to_numpy` import pandas, which takes longer than most feeds."""
        filled = np.zeros(len(array), np.int64)
        filled[np.from_dlpack(array.is_valid().cast("int8")) > 0] = np.from_dlpack(array.drop_null())
        return filled

    kind = cells.type
    if isinstance(kind, BaseExtensionType):
        return _sizes(cells.storage)
    if types.is_dictionary(kind) and len(cells.dictionary):
        return _sizes(cells.dictionary)[numbers(cells.indices)] * numbers(cells.is_valid().cast("int8"))
    if types.is_struct(kind):
        return sum(map(_sizes, cells.flatten()))
    if types.is_map(kind):
        return _sizes(cells.cast(list_(struct([kind.key_field, kind.item_field]))))
    if types.is_nested(kind):
        ends = np.cumsum(np.r_[0, numbers(compute.list_value_length(cells))])
        return np.diff(np.cumsum(np.r_[0, _sizes(cells.flatten()) + 8])[ends])
    if str(kind).endswith(("string", "binary")):
        return numbers(compute.binary_length(cells))
    return np.full(len(cells), cells.nbytes // max(len(cells), 1))


def _rows(table: Any, stream: IO[bytes]) -> Iterator[Sequence[Any]]:
    features = _coded_features(table.schema_arrow)
    for batch in _batches(table, stream):
        columns = [column.to_pylist() for column in batch.columns]
        for index, field in enumerate(batch.schema):
            if re.search(r"\bfloat\b", kind := str(field.type)) and "double" not in kind:
                columns[index] = from_float32(columns[index])
        for key in features:
            index = batch.schema.names.index(key)
            columns[index] = [with_names(cell, features[key]) for cell in features.decode_column(columns[index], key)]
        yield from zip(*columns, strict=True)


def _coded_features(schema: Any) -> Any:
    """The columns of a Hugging Face data set that store class names as numbers, or objects as JSON."""
    described = (schema.metadata or {}).get(b"huggingface", b"") if schema is not None else b""
    if b'"ClassLabel"' not in described and b'"Json"' not in described:
        return {}
    from datasets import Features  # It takes seconds to import.

    features = Features.from_arrow_schema(schema).items()
    return Features({key: kind for key, kind in features if "ClassLabel(" in repr(kind) or "Json(" in repr(kind)})


def write(
    file: IO[bytes], names: Sequence[str], rows: Iterable[Sequence[Any]], marker: Marker, source_schema: Any
) -> None:
    """A column keeps its type in `source_schema`. Without one, it gets the type that all of its cells share."""
    import pyarrow.parquet

    known = [pyarrow.field(name, pyarrow.list_(pyarrow.string())) for name in marker.types]
    known += [pyarrow.field(PLACES, pyarrow.string()), *(source_schema or [])]
    fields: list[Any] = [
        next((known.pop(i) for i, field in enumerate(known) if field.name == name), None) for name in names
    ]
    as_texts: set[int] = set()
    blocks = _blocks(rows)
    if unknown := {index: pyarrow.null() for index, field in enumerate(fields) if field is None}:

        def widen(columns: list[Sequence[Any]]) -> None:
            for index, kind in unknown.items():
                unknown[index] = _shared_type(kind, columns[index])

        blocks = spooled(blocks, widen)
        for index, kind in unknown.items():
            if kind in (None, pyarrow.null()):
                as_texts.add(index)
            fields[index] = pyarrow.field(names[index], pyarrow.string() if index in as_texts else kind)
    metadata = (getattr(source_schema, "metadata", None) or {}) | {MARKER.encode(): json.dumps(marker._asdict())}
    schema, features = pyarrow.schema(fields, metadata), _coded_features(source_schema)
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for columns in blocks:
            for index, name in enumerate(names):
                if index in as_texts:
                    columns[index] = [None if cell is None else as_text(cell) for cell in columns[index]]
                elif name in features:
                    columns[index] = features.encode_column(columns[index], name)
            arrays = [pyarrow.array(column, field.type) for column, field in zip(columns, fields, strict=True)]
            writer.write_table(pyarrow.Table.from_arrays(arrays, schema=schema))


def _blocks(rows: Iterable[Sequence[Any]]) -> Iterator[list[Sequence[Any]]]:
    stream = iter(rows)
    while block := list(islice(stream, _ROWS_WRITTEN)):
        yield list(zip(*block, strict=True))


def _shared_type(kind: Any, cells: Sequence[Any]) -> Any:
    """A type for these cells and the earlier ones, or `None` if only text holds them all."""
    import pyarrow

    try:
        schemas = [pyarrow.schema([("cell", each)]) for each in (kind, pyarrow.array(cells).type)]
        shared = pyarrow.unify_schemas(schemas, promote_options="permissive").types[0]
    except (pyarrow.ArrowException, OverflowError, TypeError, ValueError):
        return None
    is_rounded = any(type(cell) is int and abs(cell) > 2**53 for cell in cells) and shared == pyarrow.float64()
    # Parquet has no empty objects.
    return None if is_rounded or "struct<>" in str(shared) else shared
