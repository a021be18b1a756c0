"""The table of cells as AnnData, filled in batches so that a cohort need not fit in memory."""

from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from mihc_cli.analysis.tables import BATCH_ROWS
from mihc_cli.objects.cells import MEAN, positive


def write_anndata(cells: Path, path: Path, notes: dict[str, Any]) -> None:
    """`X` is each dye's mean concentration, `obsm["spatial"]` the position in µm, and `obs` the rest of the Parquet."""
    with pyarrow.parquet.ParquetFile(cells) as source:
        schema, count = source.schema_arrow, source.metadata.num_rows
        dyes = [name.removesuffix(MEAN) for name in schema.names if name.endswith(MEAN)]
        matrices = {"X": [dye + MEAN for dye in dyes], "obsm/spatial": ["x_um", "y_um"]}
        others = [field for field in schema if not any(field.name in names for names in matrices.values())]
        keys = {field.name: field.name.replace("/", "|") for field in others}  # HDF5 reads a slash as a folder
        categories = _categories(source, [field.name for field in others if pa.types.is_dictionary(field.type)])

        # anndata writes the structure, with no rows; each array is then made anew at its full length.
        empty = schema.empty_table().select(list(keys)).to_pandas()
        for name, texts in categories.items():
            empty[name] = pd.Categorical([], pd.Index(texts.to_pylist(), dtype=object))
        for name in set(map(positive, dyes)) & set(keys):
            empty[name] = np.empty(0, np.float32)  # NaN where a pooled panel lacks the stain
        empty = empty.drop(columns="cell_id").rename(columns=keys).set_axis(pd.Index([], dtype=object))
        var = pd.DataFrame(index=pd.Index(dyes, dtype=object))
        spatial = {"spatial": np.empty((0, 2), np.float32)}
        anndata.AnnData(np.empty((0, len(dyes)), np.float32), empty, var, {"mihc": notes}, obsm=spatial).write_h5ad(
            path
        )

        with h5py.File(path, "r+") as file:
            places = {name: f"obs/{key}/codes" if name in categories else f"obs/{key}" for name, key in keys.items()}
            del places["cell_id"]
            arrays = {place: _lengthened(file, place, count) for place in [*matrices, *places.values(), "obs/_index"]}
            start = 0
            for batch in source.iter_batches(BATCH_ROWS):
                rows = slice(start, start + len(batch))
                for place, names in matrices.items():
                    if names:
                        arrays[place][rows] = np.column_stack([_numbers(batch[name]) for name in names])
                for name, place in places.items():
                    values = batch[name]
                    if name in categories:
                        values = pc.index_in(values.dictionary, categories[name]).take(values.indices).fill_null(-1)
                    arrays[place][rows] = _numbers(values)
                arrays["obs/_index"][rows] = np.arange(rows.start, rows.stop).astype(str).astype(object)
                start = rows.stop


def _numbers(values: pa.Array) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False)


def _categories(source: pyarrow.parquet.ParquetFile, names: list[str]) -> dict[str, pa.Array]:
    found: dict[str, dict[str, None]] = {name: {} for name in names}
    for batch in source.iter_batches(BATCH_ROWS, columns=names):
        for name in names:
            found[name] |= dict.fromkeys(batch[name].dictionary.to_pylist())
    return {name: pa.array(list(texts), pa.string()) for name, texts in found.items()}


def _lengthened(file: h5py.File, place: str, count: int) -> h5py.Dataset:
    empty = file.pop(place)
    array = file.create_dataset(place, (count, *empty.shape[1:]), empty.dtype)
    array.attrs.update(empty.attrs)
    return array
