"""Searches every file below a folder for a text, as bytes and decoded. It uses none of Lakegate's readers."""

import base64
import binascii
import gzip
import os
import re
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq


def find_traces(folder, text):
    """The relative paths that hold the text, in their names or their content."""
    found = []
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            path = os.path.join(parent, name)
            if text in unquote(name) or (name in files and holds(path, text)):
                found.append(os.path.relpath(path, folder))
    return sorted(found)


def holds(path, text):
    try:
        with open(path, "rb") as file:
            data = file.read()
    except FileNotFoundError:
        return False
    # Paths are escaped, and Delta escapes them again.
    return any(text in unquote(unquote(each)) for each in decodings(data, path))


def decodings(data, path):
    if data.startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    yield data.decode("latin1")
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        file = pq.ParquetFile(pa.BufferReader(data))
        yield repr(file.read().to_pylist())
        yield repr(file.metadata.to_dict())
    elif data.startswith(b"Obj\x01"):
        from pyiceberg.avro.file import AvroFile
        from pyiceberg.io.pyarrow import PyArrowFileIO

        with AvroFile(PyArrowFileIO().new_input(path)) as records:
            yield from (repr(plain(record)) for record in records)
    else:
        for run in re.findall(rb"[A-Za-z0-9+/]{16,}={0,2}", data):
            try:
                yield base64.b64decode(run).decode("latin1")
            except binascii.Error:
                continue


def plain(value):
    """A record's own `repr` leaves out the content of lazy maps."""
    if isinstance(value, (str, bytes)):
        return value
    if hasattr(value, "items"):
        return [plain(each) for _, each in value.items()]
    if hasattr(value, "__getitem__") and hasattr(value, "__len__"):
        return [plain(value[index]) for index in range(len(value))]
    return value
