"""Arrow values to and from the JSON form that test/support/rows.ts describes."""

import datetime
import decimal
import math
import re
import uuid

import pyarrow as pa

MAX_SAFE_INTEGER = 2**53 - 1
NANOS_PER_UNIT = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
NANOS_PER_DAY = 86_400 * 10**9
DAYS_PER_400_YEARS = 146_097
EPOCH = datetime.date(1970, 1, 1)
TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d):(\d\d):(\d\d)(?:\.(\d{1,9}))?)?Z?")


def rows(table):
    """The rows of anything that pyarrow takes as a table, sorted."""
    columns = [[to_json(value) for value in column] for column in pa.table(table).columns]
    return sorted(map(list, zip(*columns, strict=True)), key=sort_key)


def sort_key(value):
    if value is None:
        return (0,)
    if isinstance(value, dict):
        return (5, [sort_key(item) for item in value.values()])
    if isinstance(value, list):
        return (4, [sort_key(item) for item in value])
    return (1 if isinstance(value, bool) else 3 if isinstance(value, str) else 2, value)


def to_json(scalar):
    if not scalar.is_valid:
        return None
    if isinstance(scalar, pa.TimestampScalar):
        days, nanos = divmod(scalar.value * NANOS_PER_UNIT[scalar.type.unit], NANOS_PER_DAY)
        return f"{date_text(days)}T{time_text(nanos)}{'Z' if scalar.type.tz else ''}"
    if isinstance(scalar, pa.Date32Scalar):
        return date_text(scalar.value)
    if isinstance(scalar, pa.Time32Scalar | pa.Time64Scalar):
        return time_text(scalar.value * NANOS_PER_UNIT[scalar.type.unit])
    if isinstance(scalar, pa.StructScalar):
        return {field.name: to_json(scalar[index]) for index, field in enumerate(scalar.type)}
    if isinstance(scalar, pa.MapScalar):
        return sorted(([to_json(pair[0]), to_json(pair[1])] for pair in scalar.values), key=sort_key)
    if isinstance(scalar, pa.ListScalar):
        return [to_json(item) for item in scalar.values]
    if isinstance(scalar, pa.DictionaryScalar):
        return to_json(scalar.value)
    return plain(scalar.as_py())


def plain(value):
    """Any Python value in the JSON form."""
    match value:
        case None | bool() | str():
            return value
        case int():
            return value if abs(value) <= MAX_SAFE_INTEGER else str(value)
        case float() if math.isnan(value):
            return "NaN"
        case float() if math.isinf(value):
            return "Infinity" if value > 0 else "-Infinity"
        case float():
            return "-0.0" if value == 0 and math.copysign(1, value) < 0 else value
        case decimal.Decimal():
            return format(value, "f")
        case bytes():
            return value.hex()
        case uuid.UUID():
            return str(value)
        case datetime.date() | datetime.time():
            return to_json(pa.scalar(value))
        case dict():
            return {str(key): plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
    raise TypeError(f"{type(value).__name__} has no JSON form")


def date_text(days):
    # The calendar repeats every 400 years, which reaches the years that `datetime` cannot.
    cycles, rest = divmod(days, DAYS_PER_400_YEARS)
    date = EPOCH + datetime.timedelta(rest)
    year = date.year + 400 * cycles
    return (f"{year:04}" if 0 <= year <= 9999 else f"{year:+05}") + date.strftime("-%m-%d")


def time_text(nanos):
    seconds, fraction = divmod(nanos, 10**9)
    digits = f"{fraction:09}".removesuffix("000")
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{digits}"


def table(schema, json_rows):
    """The inverse of `rows`."""
    if any(len(row) != len(schema) for row in json_rows):
        raise ValueError(f"every row needs {len(schema)} values")
    columns = [
        pa.array([from_json(row[index], field.type) for row in json_rows], field.type)
        for index, field in enumerate(schema)
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def from_json(value, kind):
    if value is None:
        return None
    if pa.types.is_integer(kind):
        return int(value) if isinstance(value, str) else value
    if pa.types.is_floating(kind):
        return float(value)
    if pa.types.is_decimal(kind):
        return decimal.Decimal(str(value))
    if pa.types.is_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return bytes.fromhex(value)
    if pa.types.is_date(kind):
        return datetime.date.fromisoformat(value)
    if pa.types.is_time(kind):
        return datetime.time.fromisoformat(value)
    if pa.types.is_timestamp(kind):
        return timestamp_nanos(value) // NANOS_PER_UNIT[kind.unit]
    if pa.types.is_struct(kind):
        return {field.name: from_json(value.get(field.name), field.type) for field in kind}
    if pa.types.is_map(kind):
        pairs = value.items() if isinstance(value, dict) else value
        return [(from_json(key, kind.key_type), from_json(item, kind.item_type)) for key, item in pairs]
    if pa.types.is_list(kind):
        return [from_json(item, kind.value_type) for item in value]
    return uuid.UUID(value).bytes if kind == pa.uuid() else value


def timestamp_nanos(text):
    match = TIMESTAMP.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a timestamp in UTC")
    date, hours, minutes, seconds, fraction = match.groups("0")
    days = (datetime.date.fromisoformat(date) - EPOCH).days
    whole = int(hours) * 3600 + int(minutes) * 60 + int(seconds)
    return days * NANOS_PER_DAY + whole * 10**9 + int(fraction.ljust(9, "0"))
