"""delta-rs and PyIceberg behind one interface, each with the settings that suit it best."""

import json
import os
import time
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

SCHEMA = pa.schema([("id", pa.int64()), ("val", pa.int64()), ("payload", pa.string())])


def id_in(ids: list[int]) -> str:
    return f"id IN ({', '.join(str(each) for each in ids)})"


class DeltaRs:
    def __init__(self, root: Path, create: bool = False, schema: pa.Schema = SCHEMA) -> None:
        from deltalake import DeltaTable

        self.data = root
        # Each commit replays the log since the last checkpoint, so frequent ones are faster.
        settings = {"delta.checkpointInterval": "10", "delta.enableExpiredLogCleanup": "false"}
        if create:
            DeltaTable.create(root, schema, configuration=settings)
        self.table: Any = DeltaTable(root)

    def refresh(self) -> None:
        self.table.update_incremental()

    def add_file(self, path: Path, row_count: int) -> None:
        from deltalake.transaction import AddAction

        stats = json.dumps({"numRecords": row_count})
        action = AddAction(path.name, path.stat().st_size, {}, int(time.time() * 1000), True, stats)
        # This call leaves the handle at its old version, from which the next would lose a race with itself.
        self.refresh()
        self.table.create_write_transaction([action], "append", SCHEMA)

    def append(self, rows: pa.Table) -> None:
        from deltalake import write_deltalake

        write_deltalake(self.table, rows, mode="append")

    def delete(self, where: str) -> None:
        self.table.delete(where)

    def update(self, where: str, value: int) -> None:
        self.table.update(updates={"val": str(value)}, predicate=where)

    def merge(self, rows: pa.Table) -> None:
        merge = self.table.merge(rows, "target.id = source.id", source_alias="source", target_alias="target")
        merge.when_matched_update_all().when_not_matched_insert_all().execute()

    def read(self) -> pa.Table:
        return read_delta(str(self.data))


class PyIceberg:
    def __init__(self, root: Path, create: bool = False, schema: pa.Schema = SCHEMA) -> None:
        from pyiceberg.catalog.sql import SqlCatalog

        catalog = SqlCatalog("peer", uri=f"sqlite:///{root}/catalog.db", warehouse=root.as_uri())
        self.data = root / "table" / "data"
        if create:
            catalog.create_namespace("bench")
            # The written files that it commits have no field ids.
            mapping = [{"field-id": at + 1, "names": [name]} for at, name in enumerate(schema.names)]
            properties = {
                "write.metadata.previous-versions-max": "1",
                "schema.name-mapping.default": json.dumps(mapping),
            }
            catalog.create_table("bench.table", schema, (root / "table").as_uri(), properties=properties)
            self.data.mkdir(exist_ok=True)
        self.table: Any = catalog.load_table("bench.table")

    def refresh(self) -> None:
        self.table.refresh()

    def add_file(self, path: Path, row_count: int) -> None:
        from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
        from pyiceberg.typedef import Record

        file = DataFile.from_args(
            file_path=path.as_uri(),
            file_size_in_bytes=path.stat().st_size,
            record_count=row_count,
            content=DataFileContent.DATA,
            file_format=FileFormat.PARQUET,
            partition=Record(),
        )
        with self.table.transaction() as transaction, transaction.update_snapshot().fast_append() as snapshot:
            snapshot.append_data_file(file)

    def append(self, rows: pa.Table) -> None:
        self.table.append(rows)

    def delete(self, where: str) -> None:
        self.table.delete(where)

    def update(self, where: str, value: int) -> None:
        old = self.table.scan(row_filter=where).to_arrow()
        self.table.overwrite(old.set_column(1, "val", pa.repeat(value, len(old))), overwrite_filter=where)

    def merge(self, rows: pa.Table) -> None:
        # One overwrite is a third of the work of `upsert`, and gives the same table.
        self.table.overwrite(rows, overwrite_filter=id_in(rows["id"].to_pylist()))

    def read(self) -> pa.Table:
        return self.table.scan(selected_fields=("id", "val")).to_arrow()


ENGINES: dict[str, type[DeltaRs] | type[PyIceberg]] = {"delta": DeltaRs, "iceberg": PyIceberg}


def read_delta(location: str) -> pa.Table:
    from deltalake import DeltaTable, QueryBuilder

    query = QueryBuilder()
    # It applies a deletion vector by counting rows, so each file must be read whole and in order.
    query.execute("SET datafusion.execution.target_partitions = 1").read_all()
    return pa.table(query.register("t", DeltaTable(location)).execute("SELECT id, val FROM t").read_all())


def read_iceberg(metadata_location: str) -> pa.Table:
    from pyiceberg.table import StaticTable

    endpoint = os.environ.get("AWS_ENDPOINT_URL")
    properties = {"s3.endpoint": endpoint, "s3.region": os.environ["AWS_REGION"]} if endpoint else {}
    return (
        StaticTable.from_metadata(metadata_location, properties)
        .scan(selected_fields=("id", "val"))
        .to_arrow()
    )


def checksum(rows: pa.Table) -> list[int]:
    """The row count, the sum of the ids, and a sum that changes if a value is on the wrong row."""
    ids = rows["id"]
    if not pa.types.is_integer(ids.type):
        # A UUID counts as its first seven digits.
        ids = pa.array([int(each[:7], 16) for each in ids.to_pylist()], pa.int64())
    weighted = pc.multiply(pc.add(pc.bit_wise_and(ids, 1023), 1), rows["val"])
    return [len(rows), pc.sum(ids).as_py() or 0, pc.sum(weighted).as_py() or 0]
