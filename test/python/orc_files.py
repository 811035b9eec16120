"""Random ORC files from pyarrow's writer, and an exact comparison of what two readers make of one."""

import decimal
import random
import struct

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.orc
import pyarrow.parquet as pq

CODECS = ["uncompressed", "zlib", "snappy", "lz4", "zstd"]
PRIMITIVES = [
    *[pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.int64(), pa.float32(), pa.float64()],
    *[pa.string(), pa.string(), pa.binary(), pa.date32(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")],
    *[pa.decimal128(5, 2), pa.decimal128(18, 0), pa.decimal128(19, 19), pa.decimal128(38, 7)],
]
FLOATS = [float("nan"), float("inf"), float("-inf"), 0.0, -0.0]
LETTERS = "ab \0é語😀"


def random_type(rng, depth):
    shape = rng.randrange(8) if depth < 3 else None
    if shape == 0:
        return pa.list_(random_type(rng, depth + 1))
    if shape == 1:
        return pa.map_(rng.choice([pa.string(), pa.int64()]), random_type(rng, depth + 1))
    if shape == 2:
        return pa.struct([(f"m{at}", random_type(rng, depth + 1)) for at in range(rng.randint(1, 3))])
    return rng.choice(PRIMITIVES)


def integers(rng, count, limit):
    """Stretches that lead the writer to each of its run-length encodings, at every width."""
    values = []
    while len(values) < count:
        length = rng.choice([1, 3, 9, 100, 700])
        spread = 2 ** rng.randint(0, limit.bit_length())
        base = rng.choice([0, rng.randint(-spread, spread), rng.randint(-limit, limit), -limit - 1, limit])
        style = rng.randrange(5)
        sign = rng.choice([-1, 1])
        for at in range(length):
            if style == 0:
                value = base
            elif style == 1:
                value = base + sign * at * spread
            elif style == 2:
                value = base = base + sign * rng.randint(0, spread)
            elif style == 3:
                value = rng.randint(-spread, spread)
            else:
                value = base + rng.randint(0, limit if rng.random() < 0.03 else spread)
            values.append(max(-limit - 1, min(limit, value)))
    return values[:count]


def primitives(rng, kind, count):
    if pa.types.is_boolean(kind):
        return [value > 0 for value in integers(rng, count, 3)]
    if pa.types.is_floating(kind):
        form = "f" if kind == pa.float32() else "d"
        numbers = struct.unpack(f"{count}{form}", rng.randbytes(count * kind.byte_width))
        return [rng.choice(FLOATS) if rng.random() < 0.1 else number for number in numbers]
    if pa.types.is_decimal(kind):
        digits = integers(rng, count, 10**kind.precision - 2)
        return [decimal.Decimal(f"{value}e-{kind.scale}") for value in digits]
    if pa.types.is_timestamp(kind):
        unit = 10 ** rng.choice([0, 2, 3, 6, 8, 9])
        return [value * unit for value in integers(rng, count, 9 * 10**18 // unit)]
    if pa.types.is_integer(kind) or pa.types.is_date(kind):
        return integers(rng, count, 2 ** (kind.bit_width - 1) - 1 - pa.types.is_date(kind) * 2**30)
    size = rng.choice([1, 5, 300, count + 1])
    lengths = [rng.choice([0, 1, 8, 8, 70]) for _ in range(size)]
    if pa.types.is_binary(kind):
        return rng.choices([rng.randbytes(length) for length in lengths], k=count)
    return rng.choices(["".join(rng.choices(LETTERS, k=length)) for length in lengths], k=count)


def random_array(rng, kind, count, hidden=None):
    """The members of a NULL struct are NULL too: the writer can put other values into the wrong rows."""
    share = rng.choice([0, 0, 0.001, 0.3, 0.95, 1])
    nulls = [rng.random() < share or each for each in hidden or [False] * count]
    mask = pa.array(nulls, pa.bool_())
    if pa.types.is_struct(kind):
        members = [random_array(rng, field.type, count, nulls) for field in kind]
        return pa.StructArray.from_arrays(members, fields=list(kind), mask=mask)
    if not pa.types.is_nested(kind):
        values = primitives(rng, kind, count)
        return pa.array([None if null else value for null, value in zip(nulls, values, strict=True)], kind)
    offsets = [0]
    for null in nulls:
        is_long = rng.random() < 0.2 / count
        offsets.append(offsets[-1] + (0 if null else 2 * count if is_long else rng.choice([0, 1, 1, 3])))
    starts, total = pa.array(offsets, pa.int32()), offsets[-1]
    if pa.types.is_list(kind):
        return pa.ListArray.from_arrays(starts, random_array(rng, kind.value_type, total), mask=mask)
    keys = pa.array(range(total), pa.int64()).cast(kind.key_type)
    return pa.MapArray.from_arrays(starts, keys, random_array(rng, kind.item_type, total), mask=mask)


def write_random(path, seed, row_count):
    rng = random.Random(seed)
    kinds = [PRIMITIVES[seed % len(PRIMITIVES)], *(random_type(rng, 0) for _ in range(rng.randint(1, 5)))]
    pyarrow.orc.write_table(
        pa.table({f"c{at}": random_array(rng, kind, row_count) for at, kind in enumerate(kinds)}),
        path,
        compression=CODECS[seed % len(CODECS)],
        compression_block_size=64 * 1024,
        file_version=rng.choice(["0.11", "0.12", "0.12"]),
        stripe_size=rng.choice([1024, 2**26]),
        batch_size=max(1, row_count // rng.choice([1, 3])),
        row_index_stride=max(1, row_count // rng.choice([1, 7, 30])),
        dictionary_key_size_threshold=rng.choice([0, 0.8, 1]),
    )


def parts(array):
    """Flat arrays that are equal only if the values are, bit for bit but for the kind of a NaN."""
    kind = array.type
    if pa.types.is_map(kind):
        entry = pa.struct([kind.key_field, kind.item_field])
        return parts(array.cast(pa.list_(entry)))
    if pa.types.is_list(kind):
        return [array.value_lengths(), *parts(array.flatten())]
    if pa.types.is_struct(kind):
        return [array.is_valid(), *(part for member in array.flatten() for part in parts(member))]
    if pa.types.is_floating(kind):
        return [pc.if_else(pc.is_nan(array), float("nan"), array.cast(pa.float64())).view(pa.int64())]
    return [array.cast(pa.int64()) if pa.types.is_integer(kind) or pa.types.is_timestamp(kind) else array]


def differences(orc_path, parquet_path, ranges):
    """The columns of the Parquet file that are not these (start, count) ranges of the ORC file."""
    stored, copy = pyarrow.orc.read_table(orc_path), pq.read_table(parquet_path)
    wanted = pa.concat_tables([stored.slice(0, 0), *(stored.slice(*each) for each in ranges)])
    return [
        f"{name}: {stored[name].type}"
        for name in copy.column_names
        if parts(wanted[name].combine_chunks()) != parts(copy[name].combine_chunks())
    ]
