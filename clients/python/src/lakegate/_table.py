"""One table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import chain
from typing import Any, Literal, TypeVar, Unpack

from lakegate._reader import Reader
from lakegate._rows import Rows, is_empty_list
from lakegate._session import Session
from lakegate._statements import (
    Append,
    Clause,
    Delete,
    Encoded,
    FileChange,
    Isolation,
    Merge,
    Overwrite,
    Result,
    Statement,
    Update,
    WriteOptions,
    encode,
    fragments_of,
    listed,
    read_fields,
)
from lakegate._transaction import DEFAULT_MAX_ATTEMPTS, Transaction, TransactionResult, run_transaction
from lakegate._variants import with_json_texts
from lakegate._writer import Writer
from lakegate.v1 import commit_pb2, insight_pb2, maintenance_pb2, statement_pb2, table_pb2

Value = TypeVar("Value")


class Table(Reader):
    """A write commits once, or raises; only an `OutcomeUnknownError` leaves that in doubt.

    `location` is where a job puts the files that it commits.
    """

    def __init__(self, session: Session, table: table_pb2.Table) -> None:
        self.name = table.name
        self.id = table.table_id
        self.location = table.location
        self._session = session
        self._target = {"table": table.name, "table_id": table.table_id}

    def __repr__(self) -> str:
        return f"<Table {self.name} at {self.location}>"

    def describe(self, version: int | None = None) -> table_pb2.Table:
        request = table_pb2.GetTableRequest(**self._target, version=version)
        return self._session.ask(request, table_pb2.GetTableResponse).table

    def append(self, rows: Rows, *, evolve_schema: bool = False, **options: Unpack[WriteOptions]) -> Result:
        """`evolve_schema` first adds the columns that the rows have and the table lacks."""
        return self.execute(Append(rows, evolve_schema), **options)

    def overwrite(
        self,
        rows: Rows,
        *,
        where: str | None = None,
        dynamic_partitions: bool = False,
        **options: Unpack[WriteOptions],
    ) -> Result:
        """Replaces all rows, or those that match `where`, or the partitions that the new rows fall in."""
        return self.execute(Overwrite(rows, where, dynamic_partitions), **options)

    def merge(
        self,
        rows: Rows,
        *,
        on: str | Sequence[str] = (),
        null_safe_keys: bool = False,
        on_condition: str | None = None,
        clauses: Sequence[Clause] = (),
        evolve_schema: bool = False,
        **options: Unpack[WriteOptions],
    ) -> Result:
        """For each row, the first clause that applies decides. Without clauses it is an upsert."""
        return self.execute(Merge(rows, on, clauses, evolve_schema, null_safe_keys, on_condition), **options)

    def update(self, where: str, set: Mapping[str, str], **options: Unpack[WriteOptions]) -> Result:
        """`set` maps a column to SQL over the old row."""
        return self.execute(Update(where, set), **options)

    def delete(self, where: str, **options: Unpack[WriteOptions]) -> Result:
        return self.execute(Delete(where), **options)

    def execute(self, statement: Statement, **options: Unpack[WriteOptions]) -> Result:
        """A statement that is held as a value."""
        with encode(self._with_columns(statement), **self._shared(options)) as encoded:
            reply = self._write(encoded.request, options, lambda: self._send(encoded))
        return Result(
            reply.version, reply.replayed, reply.rows_inserted, reply.rows_updated, reply.rows_deleted
        )

    def commit(
        self, changes: Sequence[FileChange], **options: Unpack[WriteOptions]
    ) -> commit_pb2.CommitResponse:
        """Commits files that the caller wrote into `location`. A string is the path of a file to add."""
        request = commit_pb2.CommitRequest(**self._shared(options), fragments=fragments_of(changes))
        return self._write(request, options, lambda: self._session.call(request, commit_pb2.CommitResponse))

    def revert(
        self,
        version: int | None = None,
        *,
        of_request: str | None = None,
        all_requests: bool = False,
        dry_run: bool = False,
        request_id: str | None = None,
        first_sent_at: datetime | None = None,
    ) -> maintenance_pb2.RevertResponse:
        """Undoes one version's rows, and keeps everything since.

        A `ConflictError` names a row that has changed again. A version that holds several requests needs
        `of_request`, the id of the one to undo, or `all_requests`. A recent request needs no `version`.
        """
        request = maintenance_pb2.RevertRequest(
            **self._target,
            writer=self._session.settings.writer,
            version=version,
            of_request=of_request,
            all_requests=all_requests,
            dry_run=dry_run,
        )
        reply = maintenance_pb2.RevertResponse
        if dry_run:
            return self._session.ask(request, reply)
        options: WriteOptions = {"request_id": request_id, "first_sent_at": first_sent_at}
        return self._write(request, options, lambda: self._session.call(request, reply))

    def erase(self, where: str, *, dry_run: bool = False) -> maintenance_pb2.EraseResponse:
        """Deletes the matching rows and every trace of them, with the history that held them.

        The reply's `remaining` names whatever may still hold those rows.
        """
        request = maintenance_pb2.EraseRequest(**self._target, where=where, dry_run=dry_run)
        return self._session.ask(request, maintenance_pb2.EraseResponse)

    def health(self, *, quick: bool = False) -> insight_pb2.GetTableHealthResponse:
        """Small files, deleted rows, metadata and waste, and the step that would help."""
        request = insight_pb2.GetTableHealthRequest(**self._target, quick=quick)
        return self._session.ask(request, insight_pb2.GetTableHealthResponse)

    def activity(self, span: timedelta = timedelta(hours=1)) -> insight_pb2.GetActivityResponse:
        """Commits and conflicts over time, and who lost to whom."""
        request = insight_pb2.GetActivityRequest(**self._target, span=span)
        return self._session.ask(request, insight_pb2.GetActivityResponse)

    def conflicts(
        self, *, limit: int | None = None, loser: str | None = None, winner: str | None = None
    ) -> list[commit_pb2.Conflict]:
        """Newest first."""
        request = commit_pb2.ListConflictsRequest(**self._target, limit=limit, loser=loser, winner=winner)
        return list(self._session.ask(request, commit_pb2.ListConflictsResponse).conflicts)

    def conflict(self, id: str) -> insight_pb2.GetConflictResponse:
        """One of them, with its row for as long as the table has that."""
        request = insight_pb2.GetConflictRequest(**self._target, id=id)
        return self._session.ask(request, insight_pb2.GetConflictResponse)

    def sample(
        self,
        where: str | None = None,
        *,
        version: int | None = None,
        limit: int | None = None,
        changes: bool = False,
    ) -> insight_pb2.SampleRowsResponse:
        """A few rows, as text for people. With `changes`, of those that the version changed."""
        request = insight_pb2.SampleRowsRequest(
            **self._target, where=where, version=version, limit=limit, changes=changes
        )
        return self._session.ask(request, insight_pb2.SampleRowsResponse)

    def status(
        self, request_id: str, first_sent_at: datetime | None = None
    ) -> commit_pb2.GetCommitStatusResponse:
        """What became of a write."""
        request = commit_pb2.GetCommitStatusRequest(
            **self._target, request_id=request_id, first_sent_at=first_sent_at
        )
        return self._session.ask(request, commit_pb2.GetCommitStatusResponse)

    def transaction(
        self,
        body: Callable[[Transaction], Value],
        *,
        request_id: str | None = None,
        isolation: Isolation | None = None,
        max_attempts: int = DEFAULT_MAX_ATTEMPTS,
    ) -> TransactionResult[Value]:
        """Runs `body` on one version and commits what it asks for, and runs it again after a conflict."""
        return run_transaction([self], body, {"request_id": request_id, "isolation": isolation}, max_attempts)

    def open_writer(
        self,
        name: str,
        *,
        key_columns: str | Sequence[str] = (),
        prepared: Literal["commit", "abort", "keep"] = "commit",
        inserts_are_new: bool = False,
    ) -> Writer:
        """Takes over a two-phase writer's name, which fences its earlier holders.

        `prepared` says what to do with the epochs that they prepared and did not commit.
        `inserts_are_new` promises that no insert repeats a key, so that inserts need not delete theirs first.
        """
        target = {**self._target, "writer": name}
        return Writer(self._session, target, listed(key_columns), prepared, inserts_are_new)

    def drop(self, *, purge: bool = False) -> None:
        """Forgets the table. `purge` also deletes its files."""
        self._session.call(
            table_pb2.DropTableRequest(**self._target, purge=purge), table_pb2.DropTableResponse
        )

    def _with_columns(self, statement: Statement) -> Statement:
        if not isinstance(statement, Append | Overwrite | Merge):
            return statement
        if is_empty_list(statement.rows):
            return replace(statement, rows=self.scan("false"))
        return replace(statement, rows=with_json_texts(statement.rows, self._session, self._target))

    def _reading(self, where: str | None, version: int | None, at: datetime | None) -> int | None:
        return version

    def _shared(self, options: WriteOptions) -> dict[str, Any]:
        return {**self._target, **read_fields(options, WriteOptions), "writer": self._session.settings.writer}

    def _write(self, request: Any, options: WriteOptions, send: Callable[[], Value]) -> Value:
        return self._session.write(request, options.get("request_id"), options.get("first_sent_at"), send)

    def _send(self, encoded: Encoded) -> Any:
        if encoded.payload is None or not encoded.payload.is_large:
            return self._session.call(encoded.request, encoded.reply)
        first = statement_pb2.UploadRequest(**{encoded.kind: encoded.request})
        chunks = (statement_pb2.UploadRequest(chunk=chunk) for chunk in encoded.payload.chunks())
        return self._session.upload(chain([first], chunks), statement_pb2.UploadResponse)
