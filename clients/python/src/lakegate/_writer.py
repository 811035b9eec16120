"""Exactly-once writing by two-phase commit."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from threading import RLock
from typing import Any, Literal, TypedDict, Unpack

from lakegate._errors import ConflictError
from lakegate._rows import Rows, is_empty_list, payload_of
from lakegate._session import Session
from lakegate._statements import (
    Append,
    FileChange,
    Merge,
    Overwrite,
    Reads,
    Statement,
    encode,
    fragments_of,
    read_fields,
)
from lakegate._variants import with_json_texts
from lakegate.v1 import writer_pb2 as pb


class DebeziumSettings(TypedDict, total=False):
    """What change events do not say themselves. Without it, a value that could mean two things is refused."""

    decimal_handling_mode: Literal["precise", "string", "double"]
    binary_handling_mode: Literal["bytes", "base64", "base64-url-safe", "hex"]
    # What the numbers of a time or timestamp column count, without a schema. `*` stands for all others.
    time_units: Mapping[str, Literal["ms", "us", "ns"]]
    unavailable_value_placeholder: str
    # Such as `public.orders`. Events of other tables are skipped.
    source_tables: Sequence[str]


def _event_texts(events: Sequence[str | bytes | None]) -> list[str]:
    given = list(events)
    if isinstance(events, str) or not all(isinstance(each, str | bytes | None) for each in given):
        raise TypeError("Give debezium_events as a list with the JSON text of each event")
    return ["null" if each is None else each if isinstance(each, str) else each.decode() for each in given]


class Epoch(Reads, total=False):
    """An epoch holds rows, `debezium_events`, `files` or a `statement`, or moves only the state."""

    # Where to resume once this epoch has committed, such as a log position. Default: where it was.
    state: str
    # A column of the rows that holds `c`, `u`, `r` or `d`. Default: all rows are inserts.
    operation_column: str
    # A column of the rows that lists, for each row, the columns that keep their stored values.
    unchanged_column: str
    # The table gains the new columns of the rows or events when the epoch commits.
    evolve_schema: bool
    # Each event's JSON, as text or as a message's bytes. None is a tombstone.
    debezium_events: Sequence[str | bytes | None]
    debezium: DebeziumSettings
    files: Sequence[FileChange]
    statement: Statement
    backfill_chunk: str
    overlap_continues: bool


class Writer:
    """Commits epochs exactly once, each with its position in the source.

    A call that fails may be made again with the same content, and so may a whole process be started again.
    `status` is as of the last call that succeeded.
    """

    def __init__(
        self,
        session: Session,
        target: dict[str, Any],
        key_columns: list[str],
        prepared: str,
        inserts_are_new: bool,
    ) -> None:
        if prepared not in ("commit", "abort", "keep"):
            raise ValueError(f'`prepared` is "commit", "abort" or "keep", not {prepared!r}')
        request = pb.OpenWriterRequest(**target, key_columns=key_columns, inserts_are_new=inserts_are_new)
        opened = session.ask(request, pb.OpenWriterResponse)
        self.fence = opened.fence
        self.status = opened.status
        self._session = session
        self._target = target
        self._lock = RLock()
        self._next_epoch = max([self.status.committed_epoch, *self.status.prepared_epochs]) + 1
        for epoch in [] if prepared == "keep" else list(self.status.prepared_epochs):
            # An epoch after a gap can never commit.
            if prepared == "abort" or epoch != self.status.committed_epoch + 1:
                self.abort(epoch)
                break
            self.commit(epoch)

    @property
    def state(self) -> str:
        """The state of the last committed epoch, which is where to resume. Empty before the first."""
        return self.status.state

    def write(self, rows: Rows | None = None, **content: Unpack[Epoch]) -> pb.CommitPreparedResponse:
        """Prepares and commits the next epoch. After a conflict it is discarded, so that it can be redone."""
        with self._lock:
            epoch = self._next_epoch
            self._prepare(epoch, rows, content)
            try:
                reply = self.commit(epoch)
            except ConflictError:
                self.abort(epoch)
                raise
            # Only now: a write that is made again after a failure must be the same epoch.
            self._next_epoch = epoch + 1
            return reply

    def prepare(self, rows: Rows | None = None, **content: Unpack[Epoch]) -> int:
        """Makes the next epoch durable and invisible, and gives its number."""
        with self._lock:
            self._prepare(self._next_epoch, rows, content)
            self._refresh()
            self._next_epoch += 1
            return self._next_epoch - 1

    def commit(self, epoch: int) -> pb.CommitPreparedResponse:
        with self._lock:
            request = pb.CommitPreparedRequest(**self._target, fence=self.fence, epoch=epoch)
            reply = self._session.ask(request, pb.CommitPreparedResponse)
            self._refresh()
            return reply

    def abort(self, epoch: int) -> None:
        """Discards the epoch and all later ones."""
        with self._lock:
            request = pb.AbortPreparedRequest(**self._target, fence=self.fence, epoch=epoch)
            self._session.ask(request, pb.AbortPreparedResponse)
            self._next_epoch = min(self._next_epoch, epoch)
            self._refresh()

    def _prepare(self, epoch: int, rows: Rows | None, content: Epoch) -> None:
        reads = read_fields(content, Epoch)
        files, statement = content.get("files"), content.get("statement")
        events = content.get("debezium_events")
        settings: Mapping[str, Any] = content.get("debezium") or {}
        if isinstance(settings.get("source_tables"), str):
            raise TypeError("Give source_tables as a list")
        if sum(each is not None for each in (rows, events, files, statement)) > 1:
            raise TypeError("An epoch holds only one of rows, debezium_events, files and statement")
        request = pb.PrepareRequest(
            **self._target,
            **({} if statement else reads),
            fence=self.fence,
            epoch=epoch,
            state=content.get("state"),
            operation_column=content.get("operation_column"),
            unchanged_column=content.get("unchanged_column"),
            evolve_schema=content.get("evolve_schema", False),
            debezium_events=_event_texts(events or []),
            debezium=pb.DebeziumOptions(**settings) if settings else None,
            backfill_chunk=content.get("backfill_chunk"),
            overlap_continues=content.get("overlap_continues", False),
            fragments=fragments_of(files or []),
        )
        with ExitStack() as stack:
            payload = None
            if isinstance(statement, Append | Overwrite | Merge):
                statement = replace(
                    statement, rows=with_json_texts(statement.rows, self._session, self._target)
                )
            if statement:
                encoded = stack.enter_context(encode(statement, **reads))
                getattr(request, encoded.kind).CopyFrom(encoded.request)
                payload = encoded.payload
            elif rows is not None and not is_empty_list(rows):
                payload = stack.enter_context(payload_of(with_json_texts(rows, self._session, self._target)))
                request.rows.CopyFrom(payload.rows)
            if payload is None or not payload.is_large:
                self._session.ask(request, pb.PrepareResponse)
                return

            def upload() -> pb.UploadEpochResponse:
                chunks = (pb.UploadEpochRequest(chunk=chunk) for chunk in payload.chunks())
                return self._session.upload(
                    chain([pb.UploadEpochRequest(prepare=request)], chunks), pb.UploadEpochResponse
                )

            self._session.repeatable(upload)

    def _refresh(self) -> None:
        self.status = self._session.ask(pb.GetWriterRequest(**self._target), pb.GetWriterResponse).status
