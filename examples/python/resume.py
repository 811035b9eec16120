"""Usage: resume.py FILE

Loads the lines of a growing file exactly once. Run it as often as you like, and kill it at any moment.
"""

import sys

import lakegate

LINES_PER_EPOCH = 1000

table = lakegate.connect().create_table("python.lines", "offset bigint, text string", if_not_exists=True)
writer = table.open_writer("tail")
with open(sys.argv[1], "rb") as file:
    offset = file.seek(int(writer.state or 0))
    rows = []
    # A last line without its line break is still being written.
    while (line := file.readline()).endswith(b"\n"):
        rows.append({"offset": offset, "text": line.decode().rstrip("\r\n")})
        offset += len(line)
        if len(rows) == LINES_PER_EPOCH:
            writer.write(rows, state=str(offset))
            rows = []
    if rows:
        writer.write(rows, state=str(offset))
print(f"Loaded up to byte {offset}")
