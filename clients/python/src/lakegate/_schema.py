"""An Arrow schema, as the text that creates a table."""

from typing import Any

import pyarrow as pa

# By Arrow's name for the type. An unsigned integer takes the next wider type.
NAMES = {
    "bool": "boolean",
    "int8": "tinyint",
    "int16": "smallint",
    "int32": "int",
    "int64": "bigint",
    "uint8": "smallint",
    "uint16": "int",
    "uint32": "bigint",
    "uint64": "decimal(20,0)",
    "float": "float",
    "double": "double",
    "string": "string",
    "large_string": "string",
    "string_view": "string",
    "binary": "binary",
    "large_binary": "binary",
    "binary_view": "binary",
    "fixed_size_binary": "binary",
    "extension<arrow.json>": "variant",
    "date32": "date",
    "date64": "date",
    "time32": "time",
    "time64": "time",
}


def schema_text(schema: pa.Schema, has_uuid: bool) -> str:
    names = {**NAMES, "extension<arrow.uuid>": "uuid" if has_uuid else "string"}
    return ", ".join(
        f"{_quote(field.name)} {_type_text(field.type, field.name, names)}"
        + ("" if field.nullable else " not null")
        for field in schema
    )


def _quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _type_text(kind: Any, column: str, names: dict[str, str]) -> str:
    types = pa.types
    if types.is_dictionary(kind):
        return _type_text(kind.value_type, column, names)
    if types.is_timestamp(kind):
        # Data frames often say nanoseconds and hold none. The server refuses a value that would lose digits.
        return "timestamp" if kind.tz else "timestamp_ntz"
    if types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    if types.is_map(kind):
        return f"map<{_type_text(kind.key_type, column, names)}, {_type_text(kind.item_type, column, names)}>"
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return f"array<{_type_text(kind.value_type, column, names)}>"
    if types.is_struct(kind):
        members = (f"{_quote(each.name)}: {_type_text(each.type, column, names)}" for each in kind)
        return f"struct<{', '.join(members)}>"
    name = names.get(str(kind).split("[")[0])
    if name is None:
        raise TypeError(f"No table type holds the column {column}, which is {kind}; give the schema as text")
    return name
