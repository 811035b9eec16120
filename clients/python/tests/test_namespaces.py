import pytest

import lakegate


def test_namespaces_are_created_altered_and_dropped_and_tables_renamed(lake, create):
    lake.create_namespace("zoo", {"a": "1", "b": "2"})
    lake.alter_namespace("zoo", set={"a": "3"}, unset="b")
    assert lake.namespace_properties("zoo") == {"a": "3"}
    assert lake.rename_table(create().name, "zoo.inner.t").name == "zoo.inner.t"
    assert lake.list_namespaces("zoo") == ["zoo.inner"]
    with pytest.raises(lakegate.LakegateError, match="NAMESPACE_NOT_EMPTY"):
        lake.drop_namespace("zoo")
