"""Client for Lakegate, a commit coordinator for Delta Lake and Apache Iceberg tables."""

from lakegate._client import Lakegate, connect
from lakegate._errors import ConflictError, FencedError, LakegateError, OutcomeUnknownError
from lakegate._resend import Clock
from lakegate._rows import FromTable, Rows
from lakegate._session import Tls
from lakegate._statements import Append, Clause, Delete, Merge, Overwrite, Result, Statement, Update
from lakegate._table import Table
from lakegate._transaction import Transaction, TransactionResult
from lakegate._writer import Writer

__all__ = [
    "Append",
    "Clause",
    "Clock",
    "ConflictError",
    "Delete",
    "FencedError",
    "FromTable",
    "Lakegate",
    "LakegateError",
    "Merge",
    "OutcomeUnknownError",
    "Overwrite",
    "Result",
    "Rows",
    "Statement",
    "Table",
    "Tls",
    "Transaction",
    "TransactionResult",
    "Update",
    "Writer",
    "connect",
]
