"""A body of reads and one write, run again until it commits."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from typing import TYPE_CHECKING, Generic, TypeVar

from lakegate._errors import ConflictError
from lakegate._reader import Reader
from lakegate._rows import Rows
from lakegate._statements import (
    Append,
    Clause,
    Delete,
    FileChange,
    Merge,
    Overwrite,
    Statement,
    Update,
    WriteOptions,
    listed,
)
from lakegate.v1 import commit_pb2 as pb

if TYPE_CHECKING:
    from lakegate._table import Table

Value = TypeVar("Value")

DEFAULT_MAX_ATTEMPTS = 20
MIXED_WRITES = (
    "A transaction writes one statement or any number of file changes; one merge can do the work of several"
)


@dataclass(frozen=True)
class TransactionResult(Generic[Value]):
    # What the body returned. None if it did not run, because the request id had already committed.
    value: Value | None
    # The version that holds the transaction, or the one it read if it wrote nothing.
    version: int
    replayed: bool
    attempts: int


class Transaction(Reader):
    """Reads see `version`, without the transaction's own write, and each `where` joins the read set."""

    def __init__(self, table: "Table", version: int) -> None:
        self.version = version
        self._table = table
        self._session = table._session
        self._target = table._target
        self._predicates: set[str] = set()
        self._statement: Statement | None = None
        self._changes: list[FileChange] = []
        self._is_closed = False

    def mark_read(self, where: str) -> None:
        """Declares rows that were read at `version` by other means."""
        self._check_open()
        self._predicates.add(where)

    def append(self, rows: Rows) -> None:
        self._state(Append(rows))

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
    ) -> None:
        self._state(Merge(rows, on, clauses, null_safe_keys=null_safe_keys, on_condition=on_condition))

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

    def _state(self, statement: Statement) -> None:
        self._check_open()
        if self._statement or self._changes:
            raise RuntimeError(MIXED_WRITES)
        self._statement = statement

    def _change(self, change: FileChange) -> None:
        self._check_open()
        if self._statement:
            raise RuntimeError(MIXED_WRITES)
        self._changes.append(change)

    def _check_open(self) -> None:
        if self._is_closed:
            raise RuntimeError("The transaction's body has returned")

    def _send(self, given: WriteOptions) -> tuple[int, bool]:
        self._is_closed = True
        options: WriteOptions = {
            **given,
            "read_version": self.version,
            "read_set": sorted(self._predicates) or None,
        }
        if self._statement:
            result = self._table.execute(self._statement, **options)
            return result.version, result.replayed
        if self._changes:
            reply = self._table.commit(self._changes, **options)
            return reply.version, reply.replayed
        return self.version, False


def run_transaction(
    table: "Table", body: Callable[[Transaction], Value], options: WriteOptions, max_attempts: int
) -> TransactionResult[Value]:
    clock = table._session.settings.clock
    request_id = options.get("request_id")
    attempts = count(1)
    while True:
        attempt = next(attempts)
        transaction = Transaction(table, table.describe().version)
        # A second run would read the first one's result, and send other content under the same id.
        if request_id and (earlier := table.status(request_id)).state == pb.COMMIT_STATE_COMMITTED:
            return TransactionResult(None, earlier.version, True, attempt - 1)
        value = body(transaction)
        if inspect.isawaitable(value) or inspect.isgenerator(value):
            raise TypeError(
                "A transaction's body is a plain function, which has done its work when it returns"
            )
        try:
            return TransactionResult(value, *transaction._send(options), attempt)
        except ConflictError:
            if attempt >= max_attempts:
                raise
        clock.sleep(clock.backoff(attempt))
