"""Decodes resource handles, writes them as Parquet, and reports an inventory of them.

python -m pipelines.inventory_handles --input 'out/handles-*' --output out/report
"""

import argparse
import glob
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from beam_tfrecord import ReadResourceHandles, crc32c

LISTED = 10  # How many of the largest resources, and of the conflicts, the inventory names.
GROUPS = ("device", "container", "type", "dtype")
_TOTALS = ("count", "bytes", "unknown_size")


def describe(handles: pa.Table) -> pa.Table:
    """Returns each handle's groups, its declaration as text, and its bytes or null."""
    lists = handles["dtypes_and_shapes"].combine_chunks()
    dtypes, shapes = lists.values.flatten()
    dims = shapes.field("dim")
    sizes = dims.values.field("size")
    no_rank = pc.struct_field(shapes, "unknown_rank").fill_null(False)

    # NaN stands for an unknown size, and spreads through products and sums.
    codes = dtypes.dictionary_encode()
    widths = np.array([_width(name) for name in codes.dictionary.to_pylist()])
    part_bytes = np.where(no_rank, np.nan, widths[codes.indices.to_numpy()])
    factors = np.where(sizes.to_numpy() < 0, np.nan, sizes.to_numpy())
    np.multiply.at(part_bytes, dims.value_parent_indices().to_numpy(), factors)
    total = np.where(lists.value_lengths().to_numpy() > 0, 0.0, np.nan)
    np.add.at(total, lists.value_parent_indices().to_numpy(), part_bytes)

    extents = _join(dims, pc.if_else(pc.less(sizes, 0), "?", sizes.cast(pa.string())), ",")
    parts = pc.binary_join_element_wise(dtypes, "[", pc.if_else(no_rank, "*", extents), "]", "")
    return pa.table(
        {
            "device": handles["device"],
            "container": handles["container"],
            "name": handles["name"],
            "type": handles["maybe_type_name"],
            "dtype": _join(lists, dtypes, " "),
            "declared": _join(lists, parts, " "),
            "bytes": pa.array(total, from_pandas=True),
        }
    )


def _width(dtype: str) -> float:
    """Returns the bytes in one element. Strings, variants and the like have no fixed number."""
    name = dtype.removesuffix("_REF")
    if bits := re.match(r"DT_[A-Z]+(\d+)", name):
        return max(int(bits[1]) // 8, 1)
    return {"DT_FLOAT": 4, "DT_DOUBLE": 8, "DT_HALF": 2, "DT_BOOL": 1}.get(name, np.nan)


def _join(lists: pa.ListArray, texts: pa.Array, separator: str) -> pa.Array:
    return pc.binary_join(pa.ListArray.from_arrays(lists.offsets, texts), separator)


def summarize(rows: pa.Table) -> dict[str, Any]:
    """Returns the inventory of one batch."""
    known = rows.filter(rows["bytes"].is_valid())
    order = [("bytes", "descending"), ("name", "ascending")]
    largest = known.take(pc.select_k_unstable(known, LISTED, order)) if len(known) else known
    inventory: dict[str, Any] = {"largest": largest.to_pylist()}
    for group in GROUPS:
        sums = [([], "count_all"), ("bytes", "sum"), ("bytes", "count")]
        inventory[group] = {
            row[group]: {
                "count": row["count_all"],
                "bytes": int(row["bytes_sum"] or 0),
                "unknown_size": row["count_all"] - row["bytes_count"],
            }
            for row in rows.group_by(group, use_threads=False).aggregate(sums).to_pylist()
        }
    return inventory


def by_name(rows: pa.Table, buckets: int) -> Iterator[tuple[int, pa.Table]]:
    """Splits a batch so that all declarations of a name meet in one bucket."""
    rows = rows.select(["container", "name", "declared"]).filter(pc.field("declared") != "")
    names = rows["name"].cast(pa.binary()).to_numpy()
    keys = np.fromiter(map(crc32c, names), np.int64, len(names)) % buckets
    for key in np.unique(keys).tolist():
        yield key, rows.filter(keys == key)


def find_conflicts(_: int, tables: Iterable[pa.Table]) -> dict[str, Any]:
    """Returns the inventory of the names in one bucket whose declarations cannot all be true."""
    names = pa.concat_tables(tables).group_by(["container", "name"], use_threads=False)
    declared = names.aggregate([("declared", "distinct")])
    several = declared.filter(pc.greater(pc.list_value_length(declared["declared_distinct"]), 1))
    conflicts = [
        {"container": row["container"], "name": row["name"], "declared": sorted(texts)}
        for row in several.to_pylist()
        if _disagree(texts := row["declared_distinct"])
    ]
    return merge([{"conflict_count": len(conflicts), "conflicts": conflicts}])


def _disagree(declarations: list[str]) -> bool:
    """An unknown rank or dimension agrees with any other."""
    for parts in itertools.zip_longest(*(text.split() for text in declarations), fillvalue="[]"):
        dtypes, shapes = zip(*(part[:-1].split("[") for part in parts), strict=True)
        ranked = [re.findall(r"[^,]+", shape) for shape in shapes if shape != "*"]
        if len(set(dtypes)) > 1 or len(set(map(len, ranked))) > 1:
            return True
        if any(len(set(sizes) - {"?"}) > 1 for sizes in zip(*ranked, strict=True)):
            return True
    return False


def merge(inventories: Iterable[dict[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {group: {} for group in GROUPS}
    largest, conflicts, conflict_count = [], [], 0
    for inventory in inventories:
        largest += inventory.get("largest", [])
        conflicts += inventory.get("conflicts", [])
        conflict_count += inventory.get("conflict_count", 0)
        for group in GROUPS:
            for key, totals in inventory.get(group, {}).items():
                before = merged[group].get(key, dict.fromkeys(_TOTALS, 0))
                merged[group][key] = {name: before[name] + totals[name] for name in _TOTALS}
    return merged | {
        "largest": sorted(largest, key=lambda row: (-row["bytes"], row["name"]))[:LISTED],
        "conflicts": sorted(conflicts, key=lambda row: (row["name"], row["container"]))[:LISTED],
        "conflict_count": conflict_count,
    }


def save(inventory: dict[str, Any], folder: str, shards: list[str]) -> None:
    with FileSystems.create(FileSystems.join(folder, "inventory.json")) as file:
        file.write(json.dumps(inventory, indent=2, sort_keys=True).encode())
    # Beam's Parquet sink leaves behind the shards of an earlier run that had another number.
    pattern = FileSystems.join(glob.escape(folder), "handles-?????-of-?????.parquet")
    found = {file.path for file in FileSystems.match([pattern])[0].metadata_list}
    FileSystems.delete([glob.escape(path) for path in found - set(shards)])


def show(inventory: dict[str, Any]) -> None:
    def table(title: str, left: list[str], right: list[str], rows: Iterable[list[Any]]) -> None:
        columns = [Column(name, overflow="fold") for name in left]
        columns += [Column(name, justify="right", no_wrap=True) for name in right]
        shown = Table(*columns, title=title, title_justify="left")
        for row in rows:
            # Names come from files, so they get no say over the terminal.
            cells = (ascii(x)[1:-1] or "(none)" if isinstance(x, str) else f"{x:,.0f}" for x in row)
            shown.add_row(*map(Text, cells))
        Console().print(shown)

    for group in GROUPS:
        totals = sorted(inventory[group].items(), key=lambda item: -item[1]["count"])
        rows = (
            [
                key,
                t["count"],
                t["bytes"] if t["count"] > t["unknown_size"] else "-",
                t["unknown_size"],
            ]
            for key, t in totals
        )
        table(f"By {group}", [group], ["handles", "known bytes", "unknown size"], rows)
    rows = ([row["name"], row["declared"], row["bytes"]] for row in inventory["largest"])
    table("Largest resources", ["name", "declared"], ["bytes"], rows)
    rows = ([c["container"], c["name"], " vs ".join(c["declared"])] for c in inventory["conflicts"])
    title = f"Names with conflicting declarations: {inventory['conflict_count']:,}"
    table(title, ["container", "name", "declared"], [], rows)


def run(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--input", required=True, help="a file, glob, folder or shard set")
    parser.add_argument("--output", required=True, help="a folder for the Parquet and the report")
    parser.add_argument(
        "--buckets", type=int, default=16, help="one for each few million handles, at the least"
    )
    args, beam_flags = parser.parse_known_args(argv)

    with beam.Pipeline(options=PipelineOptions(beam_flags)) as pipeline:
        read = ReadResourceHandles(args.input)
        handles = pipeline | read
        prefix = FileSystems.join(args.output, "handles")
        shards = handles | beam.io.WriteToParquetBatched(
            prefix, read.schema, codec="snappy", file_name_suffix=".parquet"
        )
        rows = handles | beam.Map(describe)
        totals = rows | beam.Map(summarize)
        buckets = rows | beam.FlatMap(by_name, args.buckets) | beam.GroupByKey()
        conflicts = buckets | beam.MapTuple(find_conflicts)
        inventory = (totals, conflicts) | beam.Flatten() | beam.CombineGlobally(merge)
        inventory | beam.Map(save, args.output, beam.pvalue.AsList(shards))

    # A launch that only stages a template or a graph leaves nothing to show.
    if FileSystems.exists(report := FileSystems.join(args.output, "inventory.json")):
        with FileSystems.open(report) as file:
            show(json.load(file))


if __name__ == "__main__":
    run()
