"""These tests need a server at LAKEGATE_SERVER. test/tools/python-client.test.ts starts one and runs them."""

import os
import uuid
from concurrent.futures import ThreadPoolExecutor

import deltalake
import grpc
import pytest

import lakegate


@pytest.fixture
def lake():
    with lakegate.connect(os.environ["LAKEGATE_SERVER"], writer="job") as client:
        yield client


@pytest.fixture
def create(lake):
    return lambda schema="id bigint, v string", **more: lake.create_table(
        f"py.t{uuid.uuid4().hex}", schema, **more
    )


@pytest.fixture
def stored():
    """The table's rows as delta-rs reads them, in the order of their first column."""

    def read(table):
        rows = deltalake.DeltaTable(table.location).to_pyarrow_dataset().to_table().to_pylist()
        return sorted((tuple(row.values()) for row in rows), key=lambda row: row[0])

    return read


class LossyProxy(grpc.GenericRpcHandler):
    """Passes calls on to the server, and drops as many replies of a method as `losses` says."""

    def __init__(self, channel):
        self.channel = channel
        self.losses = {}
        self.calls = []
        self.trailers = ()

    def service(self, details):
        name = details.method.rsplit("/", 1)[1]

        def forward(requests, context):
            messages = list(requests)
            self.calls.append((name, messages[0], dict(details.invocation_metadata)))
            replies = list(self.channel.stream_stream(details.method)(iter(messages)))
            if self.losses.get(name, 0) > 0:
                self.losses[name] -= 1
                context.set_trailing_metadata(self.trailers)
                context.abort(grpc.StatusCode.UNAVAILABLE, "the reply was lost")
            yield from replies

        return grpc.stream_stream_rpc_method_handler(forward)


@pytest.fixture
def proxy():
    with grpc.insecure_channel(os.environ["LAKEGATE_SERVER"]) as channel:
        handler = LossyProxy(channel)
        server = grpc.server(ThreadPoolExecutor(4), [handler])
        handler.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        yield handler
        server.stop(None).wait()
