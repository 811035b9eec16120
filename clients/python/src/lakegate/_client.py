"""The way in."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, Self, TypeVar

import pyarrow as pa
from google.protobuf.message import Message

from lakegate._errors import LakegateError
from lakegate._resend import Clock
from lakegate._rows import ArrowStream, reader_of
from lakegate._schema import schema_text
from lakegate._session import Session, Settings, Tls
from lakegate._statements import Isolation, Statement, listed
from lakegate._steps import Steps
from lakegate._table import Table
from lakegate._transaction import DEFAULT_MAX_ATTEMPTS, TransactionResult, run_transaction, versions_of
from lakegate.v1 import catalog_pb2, insight_pb2, transaction_pb2
from lakegate.v1 import namespace_pb2 as ns
from lakegate.v1 import table_pb2 as pb

Reply = TypeVar("Reply", bound=Message)
Value = TypeVar("Value")

DEFAULT_ADDRESS = "127.0.0.1:50051"


def connect(
    address: str | None = None,
    *,
    token: str | Callable[[], str] | None = None,
    tls: Tls | bool = False,
    writer: str = "",
    resend_for: float | None = None,
    timeout: float | None = None,
    clock: Clock | None = None,
) -> "Lakegate":
    """A client for the server at `HOST:PORT`. It connects on the first call, and again after a break.

    `address` and `token` default to `LAKEGATE_SERVER` and `LAKEGATE_TOKEN`; a function for a token is asked
    before each call. `writer` is shown in history and to those who conflict with this client. `resend_for`
    is how many seconds to resend while the server is away or busy (default: 30), and `timeout` is the
    deadline of each try.
    """
    settings = Settings(
        token=os.environ.get("LAKEGATE_TOKEN") if token is None else token,
        tls=Tls() if tls is True else tls or None,
        writer=writer,
        resend_for=resend_for,
        timeout=timeout,
        clock=clock or Clock(),
    )
    return Lakegate(Session(address or os.environ.get("LAKEGATE_SERVER") or DEFAULT_ADDRESS, settings))


class Lakegate:
    """Made by `connect`. Threads may share it."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def table(self, name: str) -> Table:
        """The handle stays with this table, and fails if its name is later given to another."""
        return Table(
            self._session, self._session.ask(pb.GetTableRequest(table=name), pb.GetTableResponse).table
        )

    def create_table(
        self,
        name: str,
        schema: str | pa.Schema | ArrowStream,
        *,
        format: Literal["delta", "iceberg"] = "delta",
        partition_by: str | Sequence[str] = (),
        properties: Mapping[str, str] | None = None,
        location: str | None = None,
        catalog: str | None = None,
        if_not_exists: bool = False,
    ) -> Table:
        """An empty table. `schema` is text such as `id bigint not null`, an Arrow schema, or a frame."""
        request = pb.CreateTableRequest(
            table=name,
            format=f"TABLE_FORMAT_{format.upper()}",
            schema=schema
            if isinstance(schema, str)
            else schema_text(_schema_of(schema), format == "iceberg"),
            partition_by=listed(partition_by),
            properties=properties,
            location=location,
            catalog=catalog,
        )
        try:
            return Table(self._session, self.call(request, pb.CreateTableResponse).table)
        except LakegateError as error:
            if not (if_not_exists and error.code == "ALREADY_EXISTS"):
                raise
        return self.table(name)

    def register_table(self, name: str, location: str) -> Table:
        """Gives a name to a Delta root, an Iceberg root or metadata file, or `CATALOG:namespace.table`."""
        request = pb.RegisterTableRequest(table=name, location=location)
        return Table(self._session, self.call(request, pb.RegisterTableResponse).table)

    def register_namespace(
        self, location: str, namespace: str | None = None
    ) -> catalog_pb2.RegisterNamespaceResponse:
        """Registers the tables of `CATALOG:namespace`, by default under the same names. Look at `skipped`."""
        request = catalog_pb2.RegisterNamespaceRequest(location=location, namespace=namespace)
        return self._session.ask(request, catalog_pb2.RegisterNamespaceResponse)

    def list_catalogs(self) -> list[str]:
        request = catalog_pb2.ListCatalogsRequest()
        return list(self._session.ask(request, catalog_pb2.ListCatalogsResponse).catalogs)

    def list_catalog(self, location: str) -> catalog_pb2.ListCatalogResponse:
        """What `CATALOG` or `CATALOG:namespace` holds."""
        request = catalog_pb2.ListCatalogRequest(location=location)
        return self._session.ask(request, catalog_pb2.ListCatalogResponse)

    def list_tables(self, namespace: str | None = None, *, search: str | None = None) -> list[pb.Table]:
        """`search` is text that the names hold, ignoring case."""
        request = pb.ListTablesRequest(namespace=namespace, search=search)
        tables: list[pb.Table] = []
        while True:
            page = self._session.ask(request, pb.ListTablesResponse)
            tables.extend(page.tables)
            if not page.next_page_token:
                return tables
            request.page_token = page.next_page_token

    def rename_table(self, name: str, new_name: str) -> Table:
        self.call(pb.RenameTableRequest(table=name, new_name=new_name), pb.RenameTableResponse)
        return self.table(new_name)

    def transaction(
        self,
        tables: Sequence[Table | str],
        body: Callable[..., Value],
        *,
        request_id: str | None = None,
        isolation: Isolation | None = None,
        max_attempts: int = DEFAULT_MAX_ATTEMPTS,
    ) -> TransactionResult[Value]:
        """Runs `body` on versions of the tables that fit together, with a `Transaction` for each.

        What it asks for commits to all or none. If a row that it read has changed, it runs again.
        """
        handles = [self._handle(each) for each in _tables_of(tables)]
        return run_transaction(
            handles, body, {"request_id": request_id, "isolation": isolation}, max_attempts
        )

    def transact(
        self,
        statements: Sequence[tuple[Table | str, Statement]],
        *,
        request_id: str | None = None,
        first_sent_at: datetime | None = None,
    ) -> transaction_pb2.TransactResponse:
        """Runs statements in order on the newest versions, and commits all or none.

        The server redoes them on a conflict.
        """
        steps = Steps()
        tables: dict[str, Table] = {}
        for named, statement in statements:
            table = tables.get(_name_of(named)) or self._handle(named)
            tables[table.name] = table
            steps.add_statement(table, statement)
        return steps.send(self._session, {each: {} for each in tables.values()}, request_id, first_sent_at)

    def get_versions(self, tables: Sequence[Table | str]) -> list[int]:
        """A recent version of each table, such that every transaction is in all of them or in none."""
        return versions_of(self._session, [_name_of(each) for each in _tables_of(tables)])

    def list_namespaces(self, parent: str | None = None) -> list[str]:
        """The whole names of those one level below `parent`."""
        request = ns.ListNamespacesRequest(parent=parent)
        return list(self._session.ask(request, ns.ListNamespacesResponse).namespaces)

    def namespace_properties(self, namespace: str) -> dict[str, str]:
        request = ns.GetNamespaceRequest(namespace=namespace)
        return dict(self._session.ask(request, ns.GetNamespaceResponse).properties)

    def create_namespace(self, namespace: str, properties: Mapping[str, str] | None = None) -> None:
        request = ns.CreateNamespaceRequest(namespace=namespace, properties=properties)
        self.call(request, ns.CreateNamespaceResponse)

    def alter_namespace(
        self, namespace: str, *, set: Mapping[str, str] | None = None, unset: str | Sequence[str] = ()
    ) -> None:
        request = ns.AlterNamespaceRequest(namespace=namespace, set=set, unset=listed(unset))
        self._session.ask(request, ns.AlterNamespaceResponse)

    def drop_namespace(self, namespace: str) -> None:
        self.call(ns.DropNamespaceRequest(namespace=namespace), ns.DropNamespaceResponse)

    def list_work(self, table: str | None = None) -> insight_pb2.ListWorkResponse:
        """What is running on one table, or on all that the caller may read."""
        return self._session.ask(insight_pb2.ListWorkRequest(of_table=table), insight_pb2.ListWorkResponse)

    def get_caller(self, table: str | None = None) -> insight_pb2.GetCallerResponse:
        """Who the server takes this client for, and its rights on one table or on all."""
        return self._session.ask(insight_pb2.GetCallerRequest(of_table=table), insight_pb2.GetCallerResponse)

    def call(self, request: Message, reply: type[Reply]) -> Reply:
        """Any call of the API that has one reply, sent once and as it is. Messages are in `lakegate.v1`."""
        return self._session.call(request, reply)

    def stream(self, request: Message, reply: type[Reply]) -> Iterator[Reply]:
        """The same for a call that streams its replies."""
        return self._session.replies(request, reply)

    def close(self) -> None:
        self._session.channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _handle(self, table: Table | str) -> Table:
        return self.table(table) if isinstance(table, str) else table


def _tables_of(tables: Sequence[Table | str]) -> Sequence[Table | str]:
    """A string is a sequence too, but stands for one table."""
    return [tables] if isinstance(tables, str) else tables


def _name_of(table: Table | str) -> str:
    return table if isinstance(table, str) else table.name


def _schema_of(source: Any) -> pa.Schema:
    # Reading a stream for its schema would use it up.
    schema = getattr(source, "schema", source)
    return schema if isinstance(schema, pa.Schema) else reader_of(source).schema
