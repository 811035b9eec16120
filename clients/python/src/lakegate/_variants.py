"""Python values for variant columns, which travel as JSON text."""

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from lakegate._session import Session
from lakegate.v1 import layout_pb2, table_pb2


def with_json_texts(rows: Any, session: Session, target: Mapping[str, Any]) -> Any:
    """Arrow would give all the dicts of a column the same keys, and all its numbers one type."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(rows, pandas.DataFrame):
        loose = [name for name, values in rows.items() if values.dtype == object and _is_loose(values)]
        columns = _variant_holders(session, target) if loose else []
        held = {name: column for name in loose if (column := _find(columns, name))}
        if not held:
            return rows
        frame = rows.copy(deep=False)
        for name, column in held.items():
            values = rows[name].where(rows[name].notna(), None)
            frame[name] = [_converted(value, column) for value in values]
        return frame
    if not isinstance(rows, list | tuple) or not all(isinstance(row, Mapping) for row in rows):
        return rows
    names = {name for row in rows for name in row}
    if not any(_is_loose(row.get(name) for row in rows) for name in names):
        return rows
    columns = _variant_holders(session, target)
    return [_members(row, columns) for row in rows] if columns else rows


def _is_loose(values: Iterable[Any]) -> bool:
    """Only then is it worth a call to ask for the table's types."""
    types = {type(value) for value in values if value is not None}
    return len(types) > 1 or any(issubclass(each, Mapping | list | tuple) for each in types)


def _variant_holders(session: Session, target: Mapping[str, Any]) -> list[layout_pb2.Column]:
    def holds_variant(column: layout_pb2.Column) -> bool:
        return column.type == "variant" or any(map(holds_variant, column.children))

    request = table_pb2.GetTableRequest(table=target["table"], table_id=target["table_id"], with_layout=True)
    return list(filter(holds_variant, session.ask(request, table_pb2.GetTableResponse).layout.columns))


def _find(columns: Sequence[layout_pb2.Column], name: Any) -> layout_pb2.Column | None:
    return next((column for column in columns if column.name.lower() == str(name).lower()), None)


def _members(row: Mapping[str, Any], columns: Sequence[layout_pb2.Column]) -> dict[str, Any]:
    return {name: _converted(value, _find(columns, name)) for name, value in row.items()}


def _converted(value: Any, column: layout_pb2.Column | None) -> Any:
    if value is None or column is None:
        return value
    if column.type == "variant":
        return value if isinstance(value, str) else _json_of(value, column.name)
    if column.type == "struct" and isinstance(value, Mapping):
        return _members(value, column.children)
    if column.type == "array" and isinstance(value, list | tuple):
        return [_converted(element, column.children[0]) for element in value]
    return value


def _json_of(value: Any, column: str) -> str:
    """As `json.dumps`, but a `Decimal` is an exact number."""
    if isinstance(value, Decimal) and value.is_finite():
        return format(value, "f")
    if isinstance(value, list | tuple):
        return f"[{','.join(_json_of(element, column) for element in value)}]"
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return (
            "{" + ",".join(f"{json.dumps(key)}:{_json_of(item, column)}" for key, item in value.items()) + "}"
        )
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return json.dumps(value)
    raise TypeError(f"The variant {column} cannot hold {value!r:.60}, which JSON lacks")
