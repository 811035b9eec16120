"""Statements as values, and the requests that they become."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypeAlias, TypedDict

from lakegate._rows import Payload, Rows, payload_of
from lakegate.v1 import commit_pb2
from lakegate.v1 import statement_pb2 as pb

Isolation: TypeAlias = Literal["serializable", "write-serializable", "snapshot"]
# A fragment, or the path of a file to add.
FileChange: TypeAlias = str | commit_pb2.Fragment


@dataclass(frozen=True)
class Clause:
    """One clause of a merge. SQL names columns as `source.name` and `target.name`."""

    when: Literal["matched", "not matched", "not matched by source"]
    action: Literal["update", "delete", "insert"]
    condition: str | None = None
    set: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Append:
    rows: Rows
    evolve_schema: bool = False


@dataclass(frozen=True)
class Overwrite:
    rows: Rows
    where: str | None = None
    dynamic_partitions: bool = False


@dataclass(frozen=True)
class Merge:
    rows: Rows
    on: str | Sequence[str] = ()
    clauses: Sequence[Clause] = ()
    evolve_schema: bool = False
    # In the columns of `on`, NULL matches NULL.
    null_safe_keys: bool = False
    # SQL that a source row and a target row must meet to match, beside or instead of `on`.
    on_condition: str | None = None


@dataclass(frozen=True)
class Update:
    where: str
    set: Mapping[str, str]


@dataclass(frozen=True)
class Delete:
    where: str


Statement: TypeAlias = Append | Overwrite | Merge | Update | Delete


@dataclass(frozen=True)
class Result:
    """`replayed` says that the request id had already committed."""

    version: int
    replayed: bool
    rows_inserted: int
    rows_updated: int
    rows_deleted: int


class Reads(TypedDict, total=False):
    # The write is a transaction that read this version, and can conflict.
    read_version: int | None
    # What was read at that version, beyond the rows that the write itself looks at. Text is SQL conditions.
    read_set: str | Sequence[str] | commit_pb2.ReadSet | None
    isolation: Isolation | None


class WriteOptions(Reads, total=False):
    # Makes the write safe to repeat, from another process too. Default: a new id.
    request_id: str | None
    # When an earlier process first sent this id, if one did.
    first_sent_at: datetime | None


def listed(names: str | Sequence[str]) -> list[str]:
    """A string is a sequence too, but stands for one item."""
    if isinstance(names, Mapping):
        raise TypeError(
            f"Give a string or a list of strings, not the mapping {names!r}, whose values would be ignored; "
            "a column has the same name in the rows as in the table"
        )
    return [names] if isinstance(names, str) else list(names)


def read_fields(options: Reads, known: type[Any]) -> dict[str, Any]:
    """The request's fields. A mistyped option is refused, since leaving it out would drop a check."""
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"Unknown option {', '.join(sorted(unknown))}")
    read_set, isolation = options.get("read_set"), options.get("isolation")
    if read_set is not None and not isinstance(read_set, commit_pb2.ReadSet):
        read_set = commit_pb2.ReadSet(predicates=listed(read_set))
    return {
        "read_version": options.get("read_version"),
        "read_set": read_set,
        "isolation": isolation and _enum("ISOLATION", isolation),
    }


def fragments_of(changes: str | Sequence[FileChange]) -> list[commit_pb2.Fragment]:
    if isinstance(changes, Mapping):
        raise TypeError("Give a list of paths or fragments, not a mapping, whose values would be ignored")
    return [
        commit_pb2.Fragment(add_file=commit_pb2.NewFile(path=each)) if isinstance(each, str) else each
        for each in ([changes] if isinstance(changes, str) else changes)
    ]


@dataclass(frozen=True)
class Encoded:
    """A statement's request. `kind` is its field in an upload or an epoch."""

    kind: str
    request: Any
    reply: type[Any]
    payload: Payload | None = None


@contextmanager
def encode(statement: Statement, **shared: Any) -> Iterator[Encoded]:
    if isinstance(statement, Delete):
        yield Encoded("delete", pb.DeleteRequest(where=statement.where, **shared), pb.DeleteResponse)
    elif isinstance(statement, Update):
        request = pb.UpdateRequest(where=statement.where, set=statement.set, **shared)
        yield Encoded("update", request, pb.UpdateResponse)
    else:
        with payload_of(statement.rows) as payload:
            yield _with_rows(statement, payload, {**shared, "rows": payload.rows})


def _with_rows(statement: Append | Overwrite | Merge, payload: Payload, fields: dict[str, Any]) -> Encoded:
    if isinstance(statement, Overwrite):
        fields |= {"where": statement.where, "dynamic_partitions": statement.dynamic_partitions}
        return Encoded("overwrite", pb.OverwriteRequest(**fields), pb.OverwriteResponse, payload)
    fields["evolve_schema"] = statement.evolve_schema
    if isinstance(statement, Append):
        return Encoded("append", pb.AppendRequest(**fields), pb.AppendResponse, payload)
    clauses = [
        pb.MergeClause(
            when=_enum("MERGE_CASE", clause.when),
            action=_enum("MERGE_ACTION", clause.action),
            condition=clause.condition,
            set=clause.set,
        )
        for clause in statement.clauses
    ]
    fields |= {"null_safe_keys": statement.null_safe_keys, "on_condition": statement.on_condition}
    request = pb.MergeRequest(on=listed(statement.on), clauses=clauses, **fields)
    return Encoded("merge", request, pb.MergeResponse, payload)


def _enum(prefix: str, words: str) -> str:
    return f"{prefix}_{words.upper().replace(' ', '_').replace('-', '_')}"
