"""A channel, and the calls on it."""

import re
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

from lakegate._errors import from_call
from lakegate._resend import DEFAULT_RESEND_SECONDS, Clock, persist, send_once
from lakegate.v1 import (
    catalog_pb2,
    commit_pb2,
    insight_pb2,
    maintenance_pb2,
    namespace_pb2,
    redirect_pb2,
    statement_pb2,
    table_pb2,
    transaction_pb2,
    writer_pb2,
)

Reply = TypeVar("Reply", bound=Message)
Value = TypeVar("Value")

CHANNEL_OPTIONS = [
    # The server bounds messages in both directions, and its refusal names the limit.
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_send_message_length", -1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 2000),
    # A connection that a load balancer has dropped without a word would leave its calls waiting for ever.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    # By default, pings stop after two in a call that sends nothing.
    ("grpc.http2.max_pings_without_data", 0),
    # Each channel has a socket of its own, so a new one never inherits another's failure.
    ("grpc.use_local_subchannel_pool", 1),
]

# Every call has a reply type of its own, which therefore names it.
ROUTES = {
    method.output_type.full_name: (f"/{service.full_name}/{method.name}", method.input_type.full_name)
    for module in (
        catalog_pb2,
        commit_pb2,
        insight_pb2,
        maintenance_pb2,
        namespace_pb2,
        redirect_pb2,
        statement_pb2,
        table_pb2,
        transaction_pb2,
        writer_pb2,
    )
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


@dataclass(frozen=True)
class Tls:
    """PEM contents, not paths. Without `ca`, the public authorities are trusted."""

    ca: bytes | None = None
    cert: bytes | None = None
    key: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Settings:
    token: str | Callable[[], str] | None = field(repr=False)
    tls: Tls | None
    writer: str
    resend_for: float | None
    timeout: float | None
    clock: Clock


class Session:
    def __init__(self, address: str, settings: Settings) -> None:
        self.settings = settings
        self._has_answered = False
        tls = settings.tls
        if tls is None:
            self.channel = grpc.insecure_channel(address, CHANNEL_OPTIONS)
        elif (tls.cert is None) != (tls.key is None):
            raise ValueError("A client certificate needs both `cert` and `key`")
        else:
            credentials = grpc.ssl_channel_credentials(tls.ca, tls.key, tls.cert)
            self.channel = grpc.secure_channel(address, credentials, CHANNEL_OPTIONS)

    def call(self, request: Message, reply: type[Reply]) -> Reply:
        """One try."""
        send: Any = self.channel.unary_unary(_route(reply, request))
        return self._answer(reply, lambda: send(request.SerializeToString(), **self._options()))

    def upload(self, requests: Iterator[Message], reply: type[Reply]) -> Reply:
        """One try. If `requests` fails, gRPC cancels the call, so that a part never passes for the whole."""
        send: Any = self.channel.stream_unary(_route(reply))
        encoded = (request.SerializeToString() for request in requests)
        return self._answer(reply, lambda: send(encoded, **self._options()))

    def replies(self, request: Message, reply: type[Reply]) -> Generator[Reply, None, None]:
        """One try."""
        send: Any = self.channel.unary_stream(_route(reply, request))
        call = send(request.SerializeToString(), **self._options())
        try:
            yield from map(reply.FromString, call)
        except grpc.RpcError as error:
            raise from_call(error) from None
        finally:
            call.cancel()

    def repeatable(self, send: Callable[[], Value]) -> Value:
        """For a call that is safe to repeat. Until the server has answered once, it fails at once."""
        is_unproven = self.settings.resend_for is None and not self._has_answered
        return persist(self.settings.clock, 0 if is_unproven else self._resend_seconds, send)

    def ask(self, request: Message, reply: type[Reply]) -> Reply:
        return self.repeatable(lambda: self.call(request, reply))

    def stream(self, request: Message, reply: type[Reply]) -> Iterator[Reply]:
        """A stream is started again only until its first message, so that no message is given twice."""

        def start() -> tuple[Reply, Iterator[Reply]]:
            replies = self.replies(request, reply)
            return next(replies), replies

        first, rest = self.repeatable(start)
        yield first
        yield from rest

    def write(
        self, request: Any, request_id: str | None, first_sent_at: datetime | None, send: Callable[[], Value]
    ) -> Value:
        """Gives the request its id, and has `send` send it until the server decides it."""

        def identify_and_send(request_id: str, first_sent_at: datetime | None) -> Value:
            request.request_id = request_id
            if first_sent_at:
                request.first_sent_at.FromDatetime(first_sent_at)
            return send()

        clock = self.settings.clock
        return send_once(clock, self._resend_seconds, request_id, first_sent_at, identify_and_send)

    @property
    def _resend_seconds(self) -> float:
        return DEFAULT_RESEND_SECONDS if self.settings.resend_for is None else self.settings.resend_for

    def _answer(self, reply: type[Reply], send: Callable[[], bytes]) -> Reply:
        try:
            answer = reply.FromString(send())
        except grpc.RpcError as error:
            raise from_call(error) from None
        self._has_answered = True
        return answer

    def _options(self) -> dict[str, Any]:
        token = self.settings.token
        # A token that was read from a file ends in a line break.
        text = ((token() if callable(token) else token) or "").strip()
        # gRPC's own complaint would quote the token.
        if not re.fullmatch("[!-~]*", text):
            raise ValueError("A token is printable ASCII without spaces")
        metadata = [("authorization", f"Bearer {text}")] if text else []
        return {"metadata": metadata, "timeout": self.settings.timeout}


def _route(reply: type[Message], request: Message | None = None) -> str:
    route, wanted = ROUTES.get(reply.DESCRIPTOR.full_name, ("", ""))
    if not route or (request is not None and request.DESCRIPTOR.full_name != wanted):
        raise TypeError(f"No call takes a {type(request).__name__} and gives a {reply.__name__}")
    return route
