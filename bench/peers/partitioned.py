"""Tables of many files, written by delta-rs and PyIceberg. Most files exist only in the metadata."""

import json
import struct
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

ROWS_PER_FILE = 100
FILES_PER_PARTITION = 4
FILES_PER_MANIFEST = 10_000
SCHEMA = pa.schema(
    pa.field(name, pa.int64(), metadata={"PARQUET:field_id": str(index + 1)})
    for index, name in enumerate(["id", "val", "part"])
)


class File(NamedTuple):
    path: str
    size: int
    partition: int
    lowest: int
    highest: int


def _files(root: Path, count: int, real: list[int]) -> Iterator[File]:
    """A partition's files lie far apart in the list, as they do when each was added by another commit."""
    for index in range(count):
        partition, lowest = index % (count // FILES_PER_PARTITION), index * ROWS_PER_FILE
        path, size = (
            f"data/part={partition}/{index * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128:032x}.parquet",
            1000,
        )
        if partition in real:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            columns = [
                range(lowest, lowest + ROWS_PER_FILE),
                [0] * ROWS_PER_FILE,
                [partition] * ROWS_PER_FILE,
            ]
            pq.write_table(pa.table([list(each) for each in columns], SCHEMA), root / path)
            size = (root / path).stat().st_size
        yield File(path, size, partition, lowest, lowest + ROWS_PER_FILE - 1)


def _delta(root: Path, files: Iterator[File]) -> str:
    from deltalake import DeltaTable

    DeltaTable.create(root, pa.schema(each.remove_metadata() for each in SCHEMA), partition_by=["part"])
    with open(root / "_delta_log" / f"{1:020}.json", "w") as log:
        for file in files:
            stats = {
                "numRecords": ROWS_PER_FILE,
                "minValues": {"id": file.lowest, "val": 0},
                "maxValues": {"id": file.highest, "val": 0},
                "nullCount": {"id": 0, "val": 0},
            }
            add = {"path": file.path, "size": file.size, "partitionValues": {"part": str(file.partition)}}
            rest = {"stats": json.dumps(stats), "modificationTime": 0, "dataChange": True}
            print(json.dumps({"add": {**add, **rest}}), file=log)
    DeltaTable(root).alter.set_table_description("many files")
    DeltaTable(root).create_checkpoint()
    return str(root)


def _iceberg(root: Path, files: Iterator[File]) -> str:
    from pyiceberg.catalog.memory import InMemoryCatalog
    from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
    from pyiceberg.typedef import Record

    def bounds(*values: int) -> dict[int, bytes]:
        return {index + 1: struct.pack("<q", value) for index, value in enumerate(values)}

    catalog = InMemoryCatalog("bench", warehouse=str(root))
    catalog.create_namespace("bench")
    table = catalog.create_table("bench.files", SCHEMA, location=str(root))
    with table.update_spec() as spec:
        spec.add_identity("part")
    while run := list(islice(files, FILES_PER_MANIFEST)):
        with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
            for file in run:
                data_file = DataFile.from_args(
                    content=DataFileContent.DATA,
                    file_path=str(root / file.path),
                    file_format=FileFormat.PARQUET,
                    partition=Record(file.partition),
                    record_count=ROWS_PER_FILE,
                    file_size_in_bytes=file.size,
                    value_counts=dict.fromkeys([1, 2, 3], ROWS_PER_FILE),
                    null_value_counts=dict.fromkeys([1, 2, 3], 0),
                    lower_bounds=bounds(file.lowest, 0, file.partition),
                    upper_bounds=bounds(file.highest, 0, file.partition),
                )
                data_file.spec_id = table.spec().spec_id
                append.append_data_file(data_file)
    return table.metadata_location


def partitioned_files(format: str, root: str, count: int, real: list[int]) -> str:
    """Only the files of the partitions `real` are written. Gives the location to register."""
    Path(root).mkdir(parents=True)
    return (_delta if format == "delta" else _iceberg)(Path(root), _files(Path(root), count, real))


def partition_sums(format: str, location: str, partitions: list[int]) -> list[Any]:
    """The count of rows, and the sum of `val`, in some partitions."""
    if format == "delta":
        from deltalake import DeltaTable

        uris = DeltaTable(location).file_uris([("part", "in", [str(each) for each in partitions])])
    else:
        from pyiceberg.table import StaticTable

        scan = StaticTable.from_metadata(location).scan(f"part IN ({', '.join(map(str, partitions))})")
        uris = [task.file.file_path for task in scan.plan_files()]
    values = [value for uri in uris for value in pq.ParquetFile(uri).read(["val"])["val"].to_pylist()]
    return [len(values), sum(values)]
