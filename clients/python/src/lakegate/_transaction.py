"""A body of reads and writes, run again until it commits."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from lakegate._errors import ConflictError
from lakegate._reader import Reader
from lakegate._rows import Rows
from lakegate._session import Session
from lakegate._statements import (
    Append,
    Clause,
    Delete,
    FileChange,
    Isolation,
    Merge,
    Overwrite,
    Reads,
    Statement,
    Update,
    WriteOptions,
    listed,
)
from lakegate._steps import Steps
from lakegate.v1 import commit_pb2 as pb
from lakegate.v1 import table_pb2, transaction_pb2

if TYPE_CHECKING:
    from lakegate._table import Table

Value = TypeVar("Value")

DEFAULT_MAX_ATTEMPTS = 20


@dataclass(frozen=True)
class TransactionResult(Generic[Value]):
    # What the body returned. None if it did not run, because the request id had already committed.
    value: Value | None
    # The first table's version that holds the transaction, or the one that it read if it wrote nothing.
    version: int
    replayed: bool
    attempts: int
    # The same for each table, in order.
    versions: Sequence[int] = field(default=(), compare=False)


@dataclass
class _Plan:
    """What one run of a body has read and wants written."""

    versions: dict["Table", int]
    predicates: defaultdict["Table", set[str]] = field(default_factory=lambda: defaultdict(set))
    steps: Steps = field(default_factory=Steps)
    is_closed: bool = False

    def reads(self, isolation: Isolation | None = None) -> dict["Table", Reads]:
        return {
            table: Reads(
                read_version=version, read_set=sorted(self.predicates[table]) or None, isolation=isolation
            )
            for table, version in self.versions.items()
        }


class Transaction(Reader):
    """One table in a transaction. Each `where` that is read joins the read set.

    Reads see `version`, with the writes that the transaction has asked for so far. `files` gives those of
    `version` itself.
    """

    def __init__(self, table: "Table", plan: _Plan) -> None:
        self.version = plan.versions[table]
        self._table = table
        self._session = table._session
        self._target = table._target
        self._plan = plan

    def mark_read(self, where: str) -> None:
        """Declares rows that were read at `version` by other means."""
        self._open().predicates[self._table].add(where)

    def append(self, rows: Rows, *, evolve_schema: bool = False) -> None:
        self._state(Append(rows, evolve_schema))

    def overwrite(self, rows: Rows, *, where: str | None = None, dynamic_partitions: bool = False) -> None:
        self._state(Overwrite(rows, where, dynamic_partitions))

    def merge(
        self,
        rows: Rows,
        *,
        on: str | Sequence[str] = (),
        null_safe_keys: bool = False,
        on_condition: str | None = None,
        clauses: Sequence[Clause] = (),
        evolve_schema: bool = False,
    ) -> None:
        self._state(Merge(rows, on, clauses, evolve_schema, null_safe_keys, on_condition))

    def update(self, where: str, set: Mapping[str, str]) -> None:
        self._state(Update(where, set))

    def delete(self, where: str) -> None:
        self._state(Delete(where))

    def add_file(self, path: str) -> None:
        self._change(path)

    def remove_file(self, path: str) -> None:
        self._change(pb.Fragment(remove_file=pb.RemoveFile(path=path)))

    def rewrite_file(self, path: str, replacements: str | Sequence[str]) -> None:
        """Replaces the file's live rows by those of the new files."""
        files = [pb.NewFile(path=each) for each in listed(replacements)]
        self._change(pb.Fragment(rewrite_file=pb.RewriteFile(path=path, replacements=files)))

    def delete_rows(self, path: str, positions: Iterable[int]) -> None:
        """Positions are physical, from 0."""
        self._change(pb.Fragment(delete_rows=pb.DeleteRows(path=path, positions=positions)))

    def _reading(self, where: str | None, version: int | None, at: datetime | None) -> int:
        if version is not None or at is not None:
            raise TypeError("A transaction reads its own version")
        self.mark_read("true" if where is None else where)
        return self.version

    def _replies(self, request: table_pb2.ScanRequest) -> Iterator[Any]:
        steps = self._plan.steps
        if not steps.writes(self._table):
            return super()._replies(request)
        preview = transaction_pb2.PreviewRequest(
            table=request.table,
            tables=steps.encode(self._plan.reads()),
            where=request.where if request.HasField("where") else None,
            columns=request.columns,
        )
        return self._session.stream(preview, transaction_pb2.PreviewResponse)

    def _state(self, statement: Statement) -> None:
        self._open().steps.add_statement(self._table, statement)

    def _change(self, change: FileChange) -> None:
        self._open().steps.add_change(self._table, change)

    def _open(self) -> _Plan:
        if self._plan.is_closed:
            raise RuntimeError("The transaction's body has returned")
        return self._plan


def versions_of(session: Session, names: Sequence[str]) -> list[int]:
    reply = session.ask(transaction_pb2.GetVersionsRequest(tables=names), transaction_pb2.GetVersionsResponse)
    return [each.version for each in reply.tables]


def run_transaction(
    tables: Sequence["Table"], body: Callable[..., Value], options: WriteOptions, max_attempts: int
) -> TransactionResult[Value]:
    """`body` gets a `Transaction` for each table."""
    names = [table.name for table in tables]
    if not names or len(set(names)) < len(names):
        raise TypeError("A transaction takes one or more tables, each once")
    session = tables[0]._session
    clock = session.settings.clock
    request_id = options.get("request_id")
    attempts = count(1)
    while True:
        attempt = next(attempts)
        read = versions_of(session, names) if len(names) > 1 else [tables[0].describe().version]
        # A second run would read the first one's result, and send other content under the same id.
        if request_id and (earlier := _committed_versions(tables, request_id)):
            return TransactionResult(None, earlier[0], True, attempt - 1, earlier)
        plan = _Plan(dict(zip(tables, read, strict=True)))
        value = body(*(Transaction(table, plan) for table in tables))
        if inspect.isawaitable(value) or inspect.isgenerator(value):
            raise TypeError(
                "A transaction's body is a plain function, which has done its work when it returns"
            )
        plan.is_closed = True
        try:
            versions, replayed = _send(plan, options) if plan.steps else (read, False)
            return TransactionResult(value, versions[0], replayed, attempt, versions)
        except ConflictError:
            if attempt >= max_attempts:
                raise
        clock.sleep(clock.backoff(attempt))


def _committed_versions(tables: Sequence["Table"], request_id: str) -> list[int] | None:
    """None unless the request has committed, which it has in every table or in none."""
    versions = []
    for table in tables:
        status = table.status(request_id)
        if status.state != pb.COMMIT_STATE_COMMITTED:
            return None
        versions.append(status.version)
    return versions


def _send(plan: _Plan, given: WriteOptions) -> tuple[list[int], bool]:
    reads = plan.reads(given.get("isolation"))
    table, *others = reads
    sole = None if others else plan.steps.sole
    if sole is None:
        reply = plan.steps.send(table._session, reads, given.get("request_id"))
        return [each.version for each in reply.tables], reply.replayed
    options: WriteOptions = {**given, **reads[table]}
    result = table.commit(sole, **options) if isinstance(sole, list) else table.execute(sole, **options)
    return [result.version], result.replayed
