import os
import pickle

import pyarrow as pa
import pytest
from google.rpc import error_details_pb2, status_pb2

import lakegate
from lakegate.v1 import statement_pb2


def test_a_lost_reply_is_asked_for_again_when_the_server_says(create, stored, proxy):
    table = create("id bigint")
    table.append([{"id": 0}])
    status = status_pb2.Status()
    status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay={"seconds": 7}))
    proxy.trailers = [("grpc-status-details-bin", status.SerializeToString())]
    proxy.losses["Update"] = 2
    waits = []
    with lakegate.connect(proxy.address, token="secret\n", clock=lakegate.Clock(sleep=waits.append)) as lake:
        assert lake.table(table.name).update("true", {"id": "id + 1"}).replayed
    sent = [statement_pb2.UpdateRequest.FromString(body) for name, body, _ in proxy.calls if name == "Update"]
    assert [request.HasField("first_sent_at") for request in sent] == [False, True, True]
    assert {metadata["authorization"] for _, _, metadata in proxy.calls} == {"Bearer secret"}
    assert waits == [7, 7]
    assert stored(table) == [(1,)]


def test_a_large_stream_is_sent_again_whole(create, stored, proxy):
    table = create("id bigint, v binary")
    rows = [(index, os.urandom(1000)) for index in range(5000)]
    source = pa.table(list(zip(*rows, strict=True)), names=["id", "v"])
    proxy.losses["Upload"] = 1
    with lakegate.connect(proxy.address) as lake:
        assert lake.table(table.name).append(source.to_reader(100)).replayed
    assert stored(table) == rows
    assert sum(batch.num_rows for batch in table.batches()) == 5000


def test_an_unknown_outcome_names_the_id_that_settles_it(create, stored, proxy):
    table = create()
    proxy.losses["Append"] = 1
    with (
        lakegate.connect(proxy.address, resend_for=0) as lake,
        pytest.raises(lakegate.OutcomeUnknownError) as caught,
    ):
        lake.table(table.name).append([{"id": 1}])
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error) == str(caught.value)
    assert table.status(error.request_id).version == 1
    assert table.append([{"id": 1}], request_id=error.request_id, first_sent_at=error.first_sent_at).replayed
    assert stored(table) == [(1, None)]


def test_a_write_of_a_writer_that_failed_is_repeated_as_the_same_epoch(create, stored, proxy):
    table = create()
    proxy.losses["CommitPrepared"] = 1
    with lakegate.connect(proxy.address, resend_for=0) as lake:
        writer = lake.table(table.name).open_writer("w")
        with pytest.raises(lakegate.LakegateError):
            writer.write([{"id": 1}], state="1")
        assert writer.write([{"id": 1}], state="1").replayed
    assert stored(table) == [(1, None)]


def test_tls_needs_the_right_authority():
    with open(os.environ["LAKEGATE_TEST_TLS_CA"], "rb") as file:
        trusting = lakegate.Tls(ca=file.read())
    with lakegate.connect(os.environ["LAKEGATE_TEST_TLS_SERVER"], tls=trusting) as lake:
        assert lake.list_tables() == []
    with (
        lakegate.connect(os.environ["LAKEGATE_TEST_TLS_SERVER"], tls=True) as lake,
        pytest.raises(lakegate.LakegateError) as caught,
    ):
        lake.list_tables()
    assert caught.value.code == "UNAVAILABLE"
