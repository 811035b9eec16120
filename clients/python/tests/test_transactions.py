import os
import uuid

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakegate


def test_a_body_runs_again_when_a_row_that_it_only_read_has_changed(create, stored):
    table = create()
    table.append([{"id": 1, "v": "a"}, {"id": 2, "v": "b"}])
    rivals = iter(["id = 1", "id = 2"])

    def copy(transaction):
        [row] = transaction.rows("id = 1")
        table.update(next(rivals), {"v": "'x'"})
        transaction.append([{**row, "id": 3}])
        return row["v"]

    assert table.transaction(copy) == lakegate.TransactionResult("x", 4, False, attempts=2)
    assert stored(table) == [(1, "x"), (2, "x"), (3, "x")]


def test_a_conflict_names_its_winner(create):
    table = create()

    def body(transaction):
        transaction.scan("id < 5")
        table.append([{"id": 1}])
        transaction.append([{"id": 9}])

    with pytest.raises(lakegate.ConflictError) as caught:
        table.transaction(body, max_attempts=1)
    error = caught.value
    assert (error.reason, error.winning_version, error.winning_writer) == ("CONCURRENT_APPEND", 1, "job")


def test_a_job_commits_its_files_once_for_its_id(create, stored):
    table = create()
    table.append([{"id": 1}, {"id": 2}])

    def body(transaction):
        [file] = transaction.files("id = 1")
        pq.write_table(pa.table({"id": [3]}), f"{table.location}/new.parquet")
        transaction.delete_rows(file.path, [0])
        transaction.add_file("new.parquet")

    assert not table.transaction(body, request_id="r").replayed
    assert table.transaction(body, request_id="r") == lakegate.TransactionResult(None, 2, True, 0)
    assert stored(table) == [(2, None), (3, None)]


def test_a_body_reads_its_own_writes_and_a_stream_of_its_rows_is_read_once(create, stored):
    table = create()
    table.append([{"id": 1, "v": "a"}])

    def body(transaction):
        transaction.append(pa.table({"id": [2], "v": [os.urandom(2_000_000).hex()]}).to_reader())
        transaction.update("true", {"v": "cast(length(v) AS string)"})
        return transaction.rows("id = 2")

    assert table.transaction(body) == lakegate.TransactionResult([{"id": 2, "v": "4000000"}], 2, False, 1)
    assert stored(table) == [(1, "1"), (2, "4000000")]


def test_a_body_may_fill_its_rows_again_but_not_its_file(create, stored, tmp_path):
    table = create()

    def refill(transaction):
        rows, frame = [{"id": 0}], pd.DataFrame({"id": [0]})
        for number in (1, 2):
            rows[0]["id"], frame.loc[0, "id"] = number, number + 10
            transaction.append(rows)
            transaction.append(frame)

    def rewrite(transaction):
        for count in (1, 100):
            pq.write_table(pa.table({"id": range(count)}), tmp_path / "rows.parquet")
            transaction.append(tmp_path / "rows.parquet")

    table.transaction(refill)
    with pytest.raises(RuntimeError, match="was changed"):
        table.transaction(rewrite)
    assert [row[0] for row in stored(table)] == [1, 2, 11, 12]


def test_two_tables_change_together(lake, stored):
    a, b = (
        lake.create_table(
            f"py.t{uuid.uuid4().hex}", "id bigint, v string", properties={"lakegate.soleWriter": "true"}
        )
        for _ in range(2)
    )
    lake.transact([(a, lakegate.Append([{"id": 1, "v": "a"}])), (b.name, lakegate.Append([]))])

    def move(source, target):
        rows = source.rows("id = 1")
        if rows[0]["v"] == "a":
            a.update("id = 1", {"v": "'b'"})
        target.append(rows)
        source.delete("id = 1")
        return len(source.rows()), len(target.rows())

    result = lake.transaction([a, b.name], move, request_id="r")
    assert (result.value, result.attempts, result.versions) == ((0, 1), 2, lake.get_versions([a, b]))
    again = lake.transaction([a, b], move, request_id="r")
    assert (again.replayed, again.versions) == (True, result.versions)
    assert (stored(a), stored(b)) == ([], [(1, "b")])


def test_a_writer_that_is_opened_again_finishes_what_was_prepared(create, stored):
    table = create()
    old = table.open_writer("w", key_columns="id")
    old.write([{"id": 1, "v": "a"}], state="1")
    old.prepare([{"id": 1, "v": "b", "op": "u"}], operation_column="op", state="2")
    assert stored(table) == [(1, "a")]
    following = table.open_writer("w")
    assert following.state == "2"
    with pytest.raises(lakegate.FencedError):
        old.write(state="3")
    following.prepare([{"id": 9}], state="3")
    last = table.open_writer("w", prepared="abort")
    last.write([{"id": 2, "v": os.urandom(2_000_000).hex()}], state="3")
    last.write(statement=lakegate.Update("id = 2", {"v": "'c'"}), state="4")
    assert stored(table) == [(1, "b"), (2, "c")]
    assert (last.status.committed_epoch, last.state) == (4, "4")
