"""The worker behind test/support/python.ts: delta-rs, PyIceberg and pyarrow."""

import base64
import os

import pyarrow as pa
import pyarrow.parquet as pq

import ddl
import json_rows
from json_rows import rows
from traces import find_traces as find_traces
from worker import serve, take_stdout


def delta_rows(location, version=None, where=None, s3=None):
    from deltalake import DeltaTable, QueryBuilder

    options = s3 and {**s3, "AWS_ALLOW_HTTP": "true"}
    delta = DeltaTable(location, version=None if version is None else int(version), storage_options=options)
    # Only QueryBuilder knows deletion vectors and column mapping. It applies a vector by counting the rows
    # that go past, so a file must be read whole and in order.
    query = QueryBuilder()
    query.execute("SET datafusion.execution.target_partitions = 1").read_all()
    query.register("t", delta)
    if where is None:
        return rows(query.execute("SELECT * FROM t").read_all())
    if "deletionVectors" not in (delta.protocol().reader_features or []):
        return rows(query.execute(f"SELECT * FROM t WHERE {where}").read_all())
    marked = pa.table(query.execute(f"SELECT ({where}) AS _matches, * FROM t").read_all())
    return [row[1:] for row in rows(marked) if row[0]]


def iceberg_rows(location, where=None, s3=None):
    from pyiceberg.table import StaticTable

    names = {
        "endpoint": "ENDPOINT_URL",
        "region": "REGION",
        "access-key-id": "ACCESS_KEY_ID",
        "secret-access-key": "SECRET_ACCESS_KEY",
    }
    properties = {f"s3.{name}": s3[f"AWS_{variable}"] for name, variable in names.items()} if s3 else {}
    return rows(StaticTable.from_metadata(location, properties).scan(row_filter=where or "true").to_arrow())


def parquet_rows(sources):
    files = [
        source["path"] if "path" in source else pa.BufferReader(base64.b64decode(source["base64"]))
        for source in sources
    ]
    tables = [pq.ParquetFile(file, coerce_int96_timestamp_unit="us").read() for file in files]
    return sorted((row for each in tables for row in rows(each)), key=json_rows.sort_key)


def table(schema, values):
    return json_rows.table(ddl.schema(schema), values)


def write_parquet(path, schema, values, row_group_size=None):
    os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
    pq.write_table(table(schema, values), path, row_group_size=row_group_size)


def parquet_base64(schema, values):
    sink = pa.BufferOutputStream()
    pq.write_table(table(schema, values), sink)
    return base64.b64encode(sink.getvalue()).decode()


def arrow_base64(schema, values):
    sink = pa.BufferOutputStream()
    data = table(schema, values)
    with pa.ipc.new_stream(sink, data.schema) as writer:
        writer.write_table(data)
    return base64.b64encode(sink.getvalue()).decode()


if __name__ == "__main__":
    serve(globals(), take_stdout())
