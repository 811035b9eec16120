def test_rows_are_erased_after_a_dry_run(create, stored):
    table = create()
    table.append([{"id": 1, "v": "a"}, {"id": 2, "v": "b"}])
    assert table.erase("id = 1", dry_run=True).last_version_given_up == 1
    assert stored(table) == [(1, "a"), (2, "b")]
    reply = table.erase("id = 1")
    assert (reply.rows_deleted, list(reply.remaining)) == (1, [])
    assert stored(table) == [(2, "b")]
