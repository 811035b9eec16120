import pytest

import lakegate


def test_a_version_is_reverted_once_and_a_changed_row_refuses_it(create, stored):
    table = create()
    table.append([{"id": 1, "v": "a"}, {"id": 2, "v": "b"}])
    table.update("id = 1", {"v": "'x'"}, request_id="job")
    table.delete("id = 2")
    with pytest.raises(lakegate.ConflictError, match="version 1 cannot be reverted"):
        table.revert(1)
    assert table.revert(2, dry_run=True).rows_inserted == 1
    assert stored(table) == [(1, "x")]
    replies = [table.revert(of_request="job", request_id="undo") for _ in range(2)]
    assert [(reply.version, reply.replayed) for reply in replies] == [(4, False), (4, True)]
    assert stored(table) == [(1, "a")]
