import json

import pytest


def event(op, **row):
    return json.dumps({"op": op, "before" if op == "d" else "after": row})


def test_debezium_events_as_text_and_bytes(create, stored):
    table = create("id bigint, blob binary")
    writer = table.open_writer("job", key_columns="id")
    events = [event("r", id=2**63 - 1, blob="cafe", v="a").encode(), event("c", id=1), event("d", id=1), None]
    writer.write(debezium_events=events, debezium={"binary_handling_mode": "hex"}, evolve_schema=True)
    assert stored(table) == [(2**63 - 1, b"\xca\xfe", "a")]
    with pytest.raises(TypeError, match="JSON text of each event"):
        writer.write(debezium_events=[json.loads(events[1])])


def test_unchanged_columns_and_an_empty_batch(create, stored):
    table = create()
    writer = table.open_writer("job", key_columns="id")
    options = {"operation_column": "op", "unchanged_column": "same", "evolve_schema": True}
    writer.write([{"op": "r", "same": [], "id": 1, "v": "kept"}], **options)
    writer.write([{"op": "u", "same": ["v"], "id": 1, "v": None, "n": 5}], **options)
    writer.write([], state="idle", **options)
    assert (stored(table), writer.state) == ([(1, "kept", 5)], "idle")
