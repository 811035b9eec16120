"""The errors that calls end with."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import ErrorInfo, RetryInfo
from google.rpc.status_pb2 import Status


class LakegateError(Exception):
    """A call that failed, in the server or on the way to it.

    `code` is the gRPC status by name, which says what to do next. `reason` is the exact cause, such as
    `SCHEMA_MISMATCH`, or the same as `code` if the server gave none.
    """

    def __init__(
        self,
        code: str,
        message: str,
        reason: str = "",
        metadata: Mapping[str, str] | None = None,
        retry_delay: float = 0.0,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason or code
        self.metadata = dict(metadata or {})
        self.retry_delay = retry_delay

    def __reduce__(self) -> tuple[Any, ...]:
        # Process pools and Spark carry errors between processes.
        return type(self).__new__, (type(self), *self.args), self.__dict__


class ConflictError(LakegateError):
    """Something that the transaction read has changed. It wrote nothing: read again and redo it."""

    @property
    def winning_version(self) -> int | None:
        version = self.metadata.get("winningVersion")
        return int(version) if version else None

    @property
    def winning_writer(self) -> str | None:
        return self.metadata.get("winningWriter")

    @property
    def tier(self) -> str | None:
        """The step that decided: `metadata`, `partition`, `statistics` or `row`."""
        return self.metadata.get("tier")

    @property
    def predicate(self) -> str | None:
        return self.metadata.get("predicate")

    @property
    def file(self) -> str | None:
        return self.metadata.get("file")

    @property
    def row(self) -> str | None:
        """One offending row as JSON, cut short if it is long."""
        return self.metadata.get("row")


class FencedError(LakegateError):
    """Another process opened this writer's name, and this one must stop."""


class OutcomeUnknownError(LakegateError):
    """The write may have committed. Keep its files, and resend it under `request_id` or ask its status."""

    def __init__(self, cause: LakegateError, request_id: str, first_sent_at: datetime) -> None:
        message = f"The request {request_id} may have committed: {cause}"
        super().__init__(cause.code, message, "OUTCOME_UNKNOWN", cause.metadata)
        self.request_id = request_id
        self.first_sent_at = first_sent_at


def from_call(error: grpc.RpcError) -> LakegateError:
    info, retry = ErrorInfo(), RetryInfo()
    trailers: Any = error.trailing_metadata() or ()
    # Details that cannot be read must not hide the status that carries them.
    with suppress(DecodeError):
        for detail in Status.FromString(dict(trailers).get("grpc-status-details-bin", b"")).details:
            if not detail.Unpack(info):
                detail.Unpack(retry)
    code = error.code().name
    kind = (
        ConflictError
        if code == "ABORTED"
        else FencedError
        if info.reason == "WRITER_FENCED"
        else LakegateError
    )
    delay = retry.retry_delay.ToTimedelta().total_seconds()
    return kind(code, error.details() or code, info.reason, info.metadata, delay)
