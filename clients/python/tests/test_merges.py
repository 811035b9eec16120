import pytest

from lakegate import Clause, FromTable


def test_rows_from_a_table(create, stored):
    source, table = create(), create()
    version = source.append([{"id": 1, "v": "a"}, {"id": 2, "v": "b"}]).version
    source.delete("id = 2")
    table.overwrite(FromTable(source.name))
    table.append(FromTable(source.name, version=version, where="id = 2", columns=["id", "upper(v) AS v"]))
    table.open_writer("job").write(FromTable(source.name, columns="id + 2 AS id"))
    assert stored(table) == [(1, "a"), (2, "B"), (3, None)]
    with pytest.raises(TypeError, match="not as a mapping"):
        table.append(FromTable(source.name, columns={"v": "id"}))


def test_null_safe_keys_and_a_condition(create, stored):
    table = create()
    table.append([{"id": 1, "v": None}, {"id": 2, "v": "b"}])
    table.merge([{"id": 3, "v": None}], on="v", null_safe_keys=True)
    table.merge([{"id": 4, "v": "b"}], on_condition="target.v = source.v")
    table.transaction(lambda each: each.merge([{"id": 5, "v": "b"}], on="v", on_condition="target.id > 4"))
    table.transaction(lambda each: each.merge([{"id": 6, "v": None}], on="v", null_safe_keys=True))
    assert stored(table) == [(4, "b"), (5, "b"), (6, None)]


def test_every_kind_of_clause(create, stored):
    stock = create("sku string, qty bigint")
    stock.append([{"sku": sku, "qty": 5} for sku in "abc"])
    moves = [{"sku": "a", "qty": 1, "op": "u"}, {"sku": "b", "op": "d"}, {"sku": "d", "qty": 2, "op": "c"}]
    clauses = [
        Clause("matched", "delete", condition="source.op = 'd'"),
        Clause("matched", "update", set={"qty": "target.qty + source.qty"}),
        Clause("not matched", "insert"),
        Clause("not matched by source", "update", set={"qty": "0"}),
    ]
    stock.merge(moves, on="sku", clauses=clauses)
    assert stored(stock) == [("a", 6), ("c", 0), ("d", 2)]
