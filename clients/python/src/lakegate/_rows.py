"""Rows on their way to the server."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from io import BytesIO
from tempfile import SpooledTemporaryFile
from threading import Lock
from typing import IO, Any, Protocol, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from lakegate.v1 import common_pb2

# Larger rows are uploaded in chunks of this size.
CHUNK_BYTES = 2 * 2**20
MAX_BYTES_IN_MEMORY = 64 * 2**20
ROW_GROUP_BYTES = 32 * 2**20


class ArrowStream(Protocol):
    """An Arrow table, batch or reader, or a pandas or Polars frame."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


@dataclass(frozen=True)
class FromTable:
    """Rows of a table, which the server reads."""

    table: str
    _: KW_ONLY
    # Default: the newest, or of the table that is written, the one that the transaction reads.
    version: int | None = None
    where: str | None = None
    # As in a SELECT: `id`, `name AS customer`, `md5(email) AS hash`, `*`. Default: all.
    columns: str | Sequence[str] = ()


# A path names a local Parquet or Arrow IPC file.
Rows: TypeAlias = ArrowStream | Sequence[Mapping[str, Any]] | os.PathLike[str] | str | FromTable


class Payload:
    """Rows that can be sent any number of times, as the same bytes."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._lock = Lock()
        self.is_large = file.seek(0, os.SEEK_END) > CHUNK_BYTES
        head = self._read(0)
        content = b"" if self.is_large else head
        # For the request. It holds no bytes if `chunks` must follow.
        self.rows = (
            common_pb2.Rows(parquet=content)
            if head.startswith(b"PAR1")
            else common_pb2.Rows(arrow_ipc=content)
        )

    def chunks(self) -> Iterator[bytes]:
        offset = 0
        while chunk := self._read(offset):
            yield chunk
            offset += len(chunk)

    def _read(self, offset: int) -> bytes:
        # gRPC's thread for a try that failed may still be reading when the next one starts.
        with self._lock:
            self._file.seek(offset)
            return self._file.read(CHUNK_BYTES)


class TablePayload(Payload):
    """It has no bytes, since its rows stay on the server."""

    def __init__(self, rows: FromTable) -> None:
        super().__init__(BytesIO())
        if isinstance(rows.columns, Mapping):
            raise TypeError("Give columns as a list of items such as 'name AS customer', not as a mapping")
        columns = [rows.columns] if isinstance(rows.columns, str) else rows.columns
        named = common_pb2.FromTable(
            table=rows.table, version=rows.version, where=rows.where, columns=columns
        )
        self.rows = common_pb2.Rows(from_table=named)


@contextmanager
def payload_of(rows: Rows) -> Iterator[Payload]:
    """A stream can be read only once, so it is kept for a resend: in memory, or on disk if it is large."""
    if isinstance(rows, FromTable):
        yield TablePayload(rows)
        return
    if isinstance(rows, str | os.PathLike):
        with open(rows, "rb") as file:
            yield Payload(file)
        return
    with SpooledTemporaryFile(MAX_BYTES_IN_MEMORY) as spool:
        _write_parquet(reader_of(rows), spool)
        yield Payload(spool)


def is_empty_list(rows: object) -> bool:
    return isinstance(rows, list | tuple) and not rows


def reader_of(rows: ArrowStream | Sequence[Mapping[str, Any]]) -> pa.RecordBatchReader:
    if "pandas" in sys.modules and isinstance(rows, sys.modules["pandas"].DataFrame):
        frame: Any = rows
        # An index with a name is data. One without is only what is left of earlier row numbers.
        named = [name for name in frame.index.names if name is not None and name not in frame.columns]
        return pa.Table.from_pandas(
            frame.reset_index(named) if named else frame, preserve_index=False
        ).to_reader()
    if (polars := sys.modules.get("polars")) and isinstance(rows, polars.DataFrame):
        # Its own stream has dictionaries of views, which Arrow cannot write as Parquet.
        table: pa.Table = rows.to_arrow(compat_level=polars.CompatLevel.oldest())
        return table.to_reader()
    if is_empty_list(rows):
        raise ValueError("An empty list has no columns; give an empty Arrow table or frame")
    if hasattr(rows, "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(rows)
    if isinstance(rows, Sequence) and all(isinstance(row, Mapping) for row in rows):
        # Arrow's own conversion would keep only the first row's keys.
        names = dict.fromkeys(name for row in rows for name in row)
        return pa.table({name: [row.get(name) for row in rows] for name in names}).to_reader()
    raise TypeError(
        f"Rows are Arrow data, a data frame, a list of dicts or a path, not {type(rows).__name__}"
    )


def _write_parquet(reader: pa.RecordBatchReader, sink: Any) -> None:
    # The footer keeps the Arrow schema, from which alone the server can tell a duration from an integer.
    with pq.ParquetWriter(sink, reader.schema.remove_metadata()) as writer:
        held: list[pa.RecordBatch] = []
        held_bytes = 0
        for batch in reader:
            held.append(batch)
            held_bytes += batch.nbytes
            if held_bytes >= ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(held))
                held, held_bytes = [], 0
        writer.write_table(pa.Table.from_batches(held, reader.schema))
