"""Writes tables as CSV and Parquet. Cells arrive an image at a time, and are never all in memory."""

import codecs
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

VERSION = 1
BATCH_ROWS = 200_000
FORMULA = r"^(\s*[=+\-@]|[\t\r])"  # how a cell begins that a spreadsheet would run


def labelled(table: pa.Table, labels: Mapping[str, str], metadata: Mapping[str, str]) -> pa.Table:
    """Put columns of one value in front. A metadata key that is already a column gets a prefix."""
    taken = {*labels, *table.column_names}
    values = {**labels, **{f"metadata {key}" if key in taken else key: text for key, text in metadata.items()}}
    zeros = np.zeros(len(table), np.int32)
    front = [pa.DictionaryArray.from_arrays(zeros, [str(text)]) for text in values.values()]
    return pa.table([*front, *table.columns], [*values, *table.column_names])


def common_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Put each column that only a later table has after the one that it follows there."""
    names: list[str] = []
    schemas = list(schemas)
    for schema in schemas:
        place = 0
        for name in schema.names:
            if name not in names:
                names.insert(place, name)
            place = names.index(name) + 1
    types = pa.unify_schemas(schemas, promote_options="permissive")
    return pa.schema([types.field(name) for name in names], {"mihc.version": str(VERSION)})


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return the table with exactly these columns. What is missing or NaN becomes null."""
    columns = []
    for field in schema:
        values = table[field.name] if field.name in table.column_names else pa.nulls(len(table), field.type)
        if pa.types.is_floating(values.type) and pc.any(is_nan := pc.is_nan(values)).as_py():
            values = pc.if_else(is_nan, None, values)
        columns.append(values.cast(field.type))
    return pa.table(columns, schema=schema)


def stacked(tables: Sequence[pa.Table]) -> pa.Table:
    schema = common_schema(table.schema for table in tables)
    return pa.concat_tables(conformed(table, schema) for table in tables).unify_dictionaries().combine_chunks()


class Spool:
    """Keeps tables on disk until every column is known."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._schemas: list[pa.Schema] = []

    def add(self, table: pa.Table) -> None:
        with pa.ipc.new_stream(str(self._folder / f"{len(self._schemas)}.arrow"), table.schema) as writer:
            writer.write_table(table, BATCH_ROWS)
        self._schemas.append(table.schema)

    @property
    def schema(self) -> pa.Schema:
        return common_schema(self._schemas)

    def drain(self) -> Iterator[pa.Table]:
        schema = self.schema
        for number in range(len(self._schemas)):
            path = self._folder / f"{number}.arrow"
            with pa.OSFile(str(path)) as file:
                yield from (conformed(pa.table(batch), schema) for batch in pa.ipc.open_stream(file))
            path.unlink()


def write_table(stem: Path, schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
    """Write `stem`.parquet with text as it is, and `stem`.csv with an apostrophe before what looks like a formula."""
    names = _as_text(pa.array(schema.names)).to_pylist()
    repeated = [field.name for field in schema if pa.types.is_dictionary(field.type)]
    with (
        pyarrow.parquet.ParquetWriter(
            stem.with_suffix(".parquet"), schema, use_dictionary=repeated, write_statistics=repeated
        ) as parquet,
        stem.with_suffix(".csv").open("wb") as file,
    ):
        file.write(codecs.BOM_UTF8)  # or Excel misreads µ and accents
        with pyarrow.csv.CSVWriter(file, schema.empty_table().rename_columns(names).schema) as csv:
            for part in parts:
                parquet.write_table(part)
                csv.write_table(pa.table([_as_text(values.combine_chunks()) for values in part.columns], names))


def _as_text(values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        return pa.DictionaryArray.from_arrays(values.indices, _as_text(values.dictionary))
    return (
        pc.replace_substring_regex(values, FORMULA, r"'\1", max_replacements=1)
        if values.type == pa.string()
        else values
    )
