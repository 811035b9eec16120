from datetime import timedelta

import pytest

import lakegate


def test_a_conflict_is_listed_counted_and_explained(lake, create):
    table = create()
    table.append([{"id": 1, "v": "a"}])
    before = table.describe().version
    table.update("id = 1", {"v": "'x'"})
    with pytest.raises(lakegate.ConflictError):
        table.delete("id = 1", read_version=before)

    [conflict] = table.conflicts(limit=5)
    assert '"id":1' in table.conflict(conflict.id).conflict.row
    assert sum(period.conflicts for period in table.activity(timedelta(days=1)).periods) == 1
    assert table.health().files == table.describe().file_count
    assert [cell.text for cell in table.sample("id = 1").rows[0].cells][:2] == ["1", "x"]
    assert [each.name for each in lake.list_tables(search=table.name.upper())] == [table.name]
    assert not lake.list_work(table.name).work
    assert "read" in lake.get_caller(table.name).rights
