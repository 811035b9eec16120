"""Runs one workload on a peer, or checks a table. Its arguments and its result are JSON."""

import json
import multiprocessing
import os
import random
import shutil
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from engines import ENGINES, SCHEMA, checksum, read_delta, read_iceberg
from partitioned import partition_sums, partitioned_files

Json = dict[str, Any]


def versions() -> Json:
    return {name: version(name) for name in ("deltalake", "pyiceberg")}


def check(format: str, location: str, s3: dict[str, str] | None = None) -> list[int]:
    """`s3` has the `AWS_*` variables of a table in an object store."""
    os.environ.update({**s3, "AWS_ALLOW_HTTP": "true"} if s3 else {})
    return checksum(read_delta(location) if format == "delta" else read_iceberg(location))


def commits(format: str, root: str, file: str, rows: int, count: int, seconds: float) -> Json:
    """One writer commits written files. More writers would only abort each other."""
    engine = ENGINES[format](Path(root), create=True)
    paths = [Path(shutil.copy(file, engine.data / f"{index}.parquet")) for index in range(count)]
    latencies: list[float] = []
    cpu = time.process_time()
    while len(latencies) < count and sum(latencies) < seconds * 1000:
        started = time.perf_counter()
        engine.add_file(paths[len(latencies)], rows)
        latencies.append((time.perf_counter() - started) * 1000)
    cpu_ms = (time.process_time() - cpu) * 1000
    return {
        "latenciesMs": latencies,
        "cpuMs": cpu_ms,
        "checksum": checksum(ENGINES[format](Path(root)).read()),
    }


def _write(format: str, root: str, statements: list[Json], start: Any, results: Any) -> None:
    engine = ENGINES[format](Path(root))
    sources = [each.get("file") and pq.read_table(each["file"]) for each in statements]
    start.wait()
    began, cpu, latencies, aborts = time.monotonic(), time.process_time(), [], 0
    for statement, source in zip(statements, sources, strict=True):
        started = time.monotonic()
        for attempt in range(1000):
            try:
                engine.refresh()
                if statement["kind"] == "merge":
                    engine.merge(source)
                elif statement["kind"] == "update":
                    engine.update(statement["where"], statement["value"])
                else:
                    engine.delete(statement["where"])
                break
            except Exception as error:
                if "Commit" not in type(error).__name__ and "Validation" not in type(error).__name__:
                    results.put({"error": repr(error)})
                    return
                aborts += 1
                time.sleep(random.uniform(0, min(3.0, 0.25 * 2**attempt)))
        latencies.append((time.monotonic() - started) * 1000)
    cpu_ms = (time.process_time() - cpu) * 1000
    results.put(
        {"began": began, "ended": time.monotonic(), "cpu": cpu_ms, "each": latencies, "aborts": aborts}
    )


def statements(format: str, root: str, files: list[str], writers: list[list[Json]]) -> Json:
    """Each writer is a process, and retries with jittered backoff. Start-up is not timed."""
    columns = [field.with_nullable(True) for field in pq.read_schema(files[0])]
    engine = ENGINES[format](Path(root), create=True, schema=pa.schema(columns))
    for file in files:
        engine.append(pq.read_table(file))
    context = multiprocessing.get_context("spawn")
    start, queue = context.Barrier(len(writers)), context.Queue()
    for own in writers:
        context.Process(target=_write, args=(format, root, own, start, queue), daemon=True).start()
    results = [queue.get(timeout=900) for _ in writers]
    for result in results:
        if "error" in result:
            raise RuntimeError(result["error"])
    return {
        "wallMs": (max(each["ended"] for each in results) - min(each["began"] for each in results)) * 1000,
        "cpuMs": sum(each["cpu"] for each in results),
        "latenciesMs": [latency for each in results for latency in each["each"]],
        "aborts": sum(each["aborts"] for each in results),
        "checksum": checksum(ENGINES[format](Path(root)).read()),
    }


def delete_in_partitions(root: str, file: str, where: str, properties: dict[str, str]) -> Json:
    """One statement on a Delta table that is partitioned by `part`."""
    from deltalake import DeltaTable, write_deltalake

    write_deltalake(root, pq.read_table(file), partition_by=["part"], configuration=properties)
    table = DeltaTable(root)
    began, cpu = time.perf_counter(), time.process_time()
    table.delete(where)
    cpu_ms, wall_ms = (time.process_time() - cpu) * 1000, (time.perf_counter() - began) * 1000
    return {"wallMs": wall_ms, "cpuMs": cpu_ms, "checksum": checksum(read_delta(root))}


def many_files(root: str, count: int) -> None:
    """A checkpointed Delta table whose files exist only in its log."""
    from deltalake import DeltaTable

    DeltaTable.create(root, SCHEMA)
    with open(Path(root) / "_delta_log" / f"{1:020}.json", "w") as log:
        for index in range(count):
            bounds = {"minValues": {"id": index * 100}, "maxValues": {"id": index * 100 + 99}}
            stats = json.dumps({"numRecords": 100, **bounds, "nullCount": {"id": 0}})
            add = {"path": f"part-{index:036}.parquet", "size": 1000, "partitionValues": {}, "stats": stats}
            print(json.dumps({"add": {**add, "modificationTime": 0, "dataChange": True}}), file=log)
    DeltaTable(root).alter.set_table_description("many files")
    DeltaTable(root).create_checkpoint()


def open_and_list(root: str) -> Json:
    from deltalake import DeltaTable

    started = time.perf_counter()
    count = len(DeltaTable(root).file_uris())
    return {"wallMs": (time.perf_counter() - started) * 1000, "count": count}


def orc_and_parquet(source: str) -> list[str]:
    """The same rows in both formats, with Iceberg's default codecs, stripes of 64 MiB and one row group."""
    import pyarrow.orc

    rows, paths = pq.read_table(source), [f"{source}.orc", f"{source}.parquet"]
    pyarrow.orc.write_table(
        rows, paths[0], compression="zlib", compression_block_size=2**18, dictionary_key_size_threshold=0.8
    )
    pq.write_table(rows, paths[1], compression="zstd", row_group_size=len(rows), store_schema=False)
    return paths


COMMANDS: list[Callable[..., Any]] = [versions, check, commits, statements, many_files, open_and_list]
COMMANDS += [delete_in_partitions, partitioned_files, partition_sums, orc_and_parquet]

if __name__ == "__main__":
    command = next(each for each in COMMANDS if each.__name__ == sys.argv[1])
    print(json.dumps(command(**json.load(sys.stdin))))
