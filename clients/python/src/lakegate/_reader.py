"""The ways to read a table."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import pyarrow as pa
import pyarrow.parquet as pq

from lakegate._session import Session
from lakegate._statements import listed
from lakegate.v1 import table_pb2 as pb

if TYPE_CHECKING:
    import pandas
    import polars


class ReadOptions(TypedDict, total=False):
    columns: str | Sequence[str]
    # Default: the newest.
    version: int | None
    # Reads the version of this time. One without a zone is UTC.
    at: datetime | None


class Reader(ABC):
    """`where` is SQL, and rows come in no order."""

    _session: Session
    _target: dict[str, Any]

    @abstractmethod
    def _reading(self, where: str | None, version: int | None, at: datetime | None) -> int | None:
        """Told of each read. Gives the version to read."""

    def scan(self, where: str | None = None, **options: Unpack[ReadOptions]) -> pa.Table:
        return pa.concat_tables(self._parts(where, **options))

    def batches(self, where: str | None = None, **options: Unpack[ReadOptions]) -> pa.RecordBatchReader:
        """For more rows than memory holds."""
        parts = self._parts(where, **options)
        first = next(parts)

        def each_batch() -> Iterator[pa.RecordBatch]:
            yield from first.to_batches()
            for part in parts:
                yield from part.to_batches()

        return pa.RecordBatchReader.from_batches(first.schema, each_batch())

    def rows(self, where: str | None = None, **options: Unpack[ReadOptions]) -> list[dict[str, Any]]:
        return self.scan(where, **options).to_pylist()

    def to_pandas(self, where: str | None = None, **options: Unpack[ReadOptions]) -> "pandas.DataFrame":
        """Integers are pandas' nullable ones, because one NULL would turn the others into rounded floats."""
        import pandas

        def nullable(kind: Any) -> Any:
            if pa.types.is_signed_integer(kind):
                return pandas.api.types.pandas_dtype(f"Int{kind.bit_width}")
            return pandas.ArrowDtype(kind) if pa.types.is_nested(kind) else None

        return self.scan(where, **options).to_pandas(types_mapper=nullable)

    def to_polars(self, where: str | None = None, **options: Unpack[ReadOptions]) -> "polars.DataFrame":
        import polars

        return polars.DataFrame(self.scan(where, **options))

    def files(self, where: str | None = None, *, version: int | None = None) -> list[pb.PlannedFile]:
        """The files that may hold matching rows, for a job that reads them itself."""
        request = pb.PlanScanRequest(**self._target, where=where, version=self._reading(where, version, None))
        return [file for reply in self._session.stream(request, pb.PlanScanResponse) for file in reply.files]

    def _parts(
        self,
        where: str | None,
        columns: str | Sequence[str] = (),
        version: int | None = None,
        at: datetime | None = None,
    ) -> Iterator[pa.Table]:
        version = self._reading(where, version, at)
        request = pb.ScanRequest(
            **self._target, where=where, columns=listed(columns), version=version, timestamp=at
        )
        for reply in self._replies(request):
            yield pq.ParquetFile(pa.BufferReader(_owned_by_arrow(reply.parquet))).read()

    def _replies(self, request: pb.ScanRequest) -> Iterator[Any]:
        return self._session.stream(request, pb.ScanResponse)


def _owned_by_arrow(content: bytes) -> pa.Buffer:
    """A copy that Arrow's threads can free by themselves.

    One of them may drop its buffer after a read has returned. To free Python's bytes it needs the
    interpreter, and asking for that while the program ends aborts the process.
    """
    sink = pa.BufferOutputStream()
    sink.write(content)
    return sink.getvalue()
