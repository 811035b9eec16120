"""The writes of a transaction, in order."""

import os
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from lakegate._session import Session
from lakegate._statements import FileChange, Reads, Statement, encode, fragments_of, read_fields
from lakegate.v1 import transaction_pb2 as pb

if TYPE_CHECKING:
    from lakegate._table import Table


@dataclass
class _Entry:
    table: "Table"
    write: Statement | list[FileChange]
    stamp: tuple[int, int] | None = None
    # A stream of rows can be read only once.
    encoded: pb.Step | None = None


class Steps:
    def __init__(self) -> None:
        self._entries: list[_Entry] = []

    def __bool__(self) -> bool:
        return bool(self._entries)

    @property
    def sole(self) -> Statement | list[FileChange] | None:
        """The only write, while it can still go as a call of its own, whose rows may be of any size."""
        first, *others = self._entries
        return None if others or first.encoded else first.write

    def writes(self, table: "Table") -> bool:
        return any(entry.table is table for entry in self._entries)

    def add_statement(self, table: "Table", statement: Statement) -> None:
        # The caller may fill its list or frame, or write its file, again for the next statement.
        rows = getattr(statement, "rows", None)
        is_frame = type(rows).__name__ == "DataFrame"
        shared = {} if is_frame or isinstance(rows, list | tuple) else {id(rows): rows}
        self._entries.append(_Entry(table, deepcopy(statement, shared), stamp=_stamp_of(statement)))

    def add_change(self, table: "Table", change: FileChange) -> None:
        last = self._entries[-1] if self._entries else None
        if last and last.table is table and isinstance(last.write, list):
            last.write.append(change)
            last.encoded = None
        else:
            self._entries.append(_Entry(table, [change]))

    def encode(self, reads: Mapping["Table", Reads]) -> list[pb.TableSteps]:
        """The `tables` of a request: each table with what was read there, and then the steps."""
        tables = [pb.TableSteps(**table._target, **read_fields(read, Reads)) for table, read in reads.items()]
        for entry in self._entries:
            entry.encoded = entry.encoded or _encode_step(entry)
            if tables[-1].table != entry.table.name:
                tables.append(pb.TableSteps(table=entry.table.name))
            tables[-1].steps.append(entry.encoded)
        return tables

    def send(
        self,
        session: Session,
        reads: Mapping["Table", Reads],
        request_id: str | None,
        first_sent_at: datetime | None = None,
    ) -> pb.TransactResponse:
        request = pb.TransactRequest(tables=self.encode(reads), writer=session.settings.writer)
        return session.write(
            request, request_id, first_sent_at, lambda: session.call(request, pb.TransactResponse)
        )


def _stamp_of(statement: Statement) -> tuple[int, int] | None:
    """What tells a local file of rows from another that has taken its path."""
    rows = getattr(statement, "rows", None)
    if not isinstance(rows, str | os.PathLike):
        return None
    found = os.stat(rows)
    return found.st_size, found.st_mtime_ns


def _encode_step(entry: _Entry) -> pb.Step:
    if isinstance(entry.write, list):
        return pb.Step(fragments=pb.Fragments(fragments=fragments_of(entry.write)))
    if _stamp_of(entry.write) != entry.stamp:
        raise RuntimeError("A file of rows was changed before its transaction was sent")
    with encode(entry.table._with_columns(entry.write)) as encoded:
        if encoded.payload and encoded.payload.is_large:
            rows = encoded.request.rows
            setattr(rows, rows.WhichOneof("source"), b"".join(encoded.payload.chunks()))
        return pb.Step(**{encoded.kind: encoded.request})
