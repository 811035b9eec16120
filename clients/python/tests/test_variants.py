from decimal import Decimal

import pandas as pd
import pytest


def texts(table):
    return {row["id"]: row["v"] for row in table.rows()}


def test_dicts_keep_their_own_keys_and_numbers(create):
    table = create("id bigint, v variant, s struct<all: array<variant>>")
    values = [{"a": 1}, {"a": Decimal("1.50"), "b": [2**70, None]}, "null", None, 7]
    table.append([{"id": at, "v": value, "s": {"all": [value]}} for at, value in enumerate(values)])
    expected = ['{"a":1}', f'{{"a":1.50,"b":[{2**70},null]}}', "null", None, "7"]
    assert texts(table) == dict(enumerate(expected))
    assert table.rows("id = 0", columns="s") == [{"s": {"all": ['{"a":1}']}}]
    with pytest.raises(TypeError, match="The variant v cannot hold nan"):
        table.append([{"v": [float("nan")]}])


def test_frames_scans_and_writers(create):
    table = create("id bigint, v variant")
    table.append(pd.DataFrame({"id": [1, 2, 3], "v": [{"a": 1}, {"b": 2.5}, None]}))
    table.open_writer("job").write([{"id": 4, "v": [1, "x"]}])
    copy = create(table.scan())
    copy.append(table.scan())
    assert copy.describe().schema == "id bigint, v variant"
    assert texts(copy) == {1: '{"a":1}', 2: '{"b":2.5}', 3: None, 4: '[1,"x"]'}
