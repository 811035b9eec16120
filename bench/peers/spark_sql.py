"""Usage: spark_sql.py contended | large, with JSON on standard input. Prints a JSON line for each result.

One Spark session has Delta's and Iceberg's own connectors and the plug-in, and runs the same SQL on both.
"""

import json
import os
import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from pyspark.sql import SparkSession

SIDES = ("stock", "lakegate")
CONFLICTS = ("Concurrent", "CONCURRENT_", "ValidationException", "CommitFailedException")
WRITERS, TURNS, KEYS, SMALL_ROWS = 4, 3, 10, 100_000
LARGE_ROWS, REPEATS = 5_000_000, 3


def session(given, threads, java_options):
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost")
    settings = {
        "master": f"local[{threads}]",
        "driver.host": "127.0.0.1",
        "driver.bindAddress": "127.0.0.1",
        "driver.memory": "4g",
        "driver.extraClassPath": given["classPath"],
        "driver.extraJavaOptions": java_options,
        "ui.enabled": "false",
        "ui.showConsoleProgress": "false",
        "local.dir": given["folder"],
        "sql.warehouse.dir": f"{given['folder']}/delta",
        "sql.shuffle.partitions": str(given["shufflePartitions"]),
        "databricks.delta.snapshotPartitions": "1",
        "sql.extensions": "io.delta.sql.DeltaSparkSessionExtension,"
        "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions,"
        "io.lakegate.spark.LakegateExtensions",
        "sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "sql.catalog.iceberg": "org.apache.iceberg.spark.SparkCatalog",
        "sql.catalog.iceberg.type": "hadoop",
        "sql.catalog.iceberg.warehouse": f"{given['folder']}/iceberg",
        "sql.catalog.lake": "io.lakegate.spark.LakegateCatalog",
        "sql.catalog.lake.address": given["address"],
    }
    spark = SparkSession.builder.config(
        map={f"spark.{key}": each for key, each in settings.items()}
    ).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    return spark


def new_table(spark, side, kind, columns):
    own = {"delta": "spark_catalog.default", "iceberg": "iceberg.bench"}[kind["format"]]
    name = f"{own if side == 'stock' else 'lake.bench'}.t{time.monotonic_ns()}"
    pairs = ", ".join(f"'{key}' = '{value}'" for key, value in {**kind["properties"], "team": "a"}.items())
    spark.sql(f"CREATE TABLE {name} ({columns}) USING {kind['format']} TBLPROPERTIES ({pairs})")
    return name


def timed(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def until_committed(spark, statement):
    """Gives the number of tries that aborted."""
    for aborts in range(1_000):
        try:
            spark.sql(statement)
            return aborts
        except Exception as error:
            if not any(word in f"{type(error).__name__} {error}" for word in CONFLICTS):
                raise
    raise RuntimeError(f"{statement} never committed")


def race(spark, side, kind, verb, turns):
    table = new_table(spark, side, kind, "id bigint, n int, note string")
    spark.sql(f"INSERT INTO {table} SELECT id, 0, concat('row ', id) FROM range(0, {SMALL_ROWS}, 1, 2)")

    def statement(number):
        ids = ", ".join(f"{each}L" for each in range(number, SMALL_ROWS, SMALL_ROWS // KEYS))
        if verb == "UPDATE":
            return f"UPDATE {table} SET n = n + 1 WHERE id IN ({ids})"
        return (
            f"MERGE INTO {table} t USING (SELECT explode(array({ids})) AS id) s ON t.id = s.id "
            "WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT (id, n) VALUES (s.id, 1)"
        )

    def writer(first):
        return sum(until_committed(spark, statement(first + turn * WRITERS)) for turn in range(turns))

    with ThreadPoolExecutor(WRITERS) as pool:
        seconds, aborts = timed(lambda: sum(pool.map(writer, range(1, WRITERS + 1))))
    commits = WRITERS * turns
    found = tuple(spark.sql(f"SELECT count(*), count_if(n = 1), sum(n) FROM {table}").first())
    assert found == (SMALL_ROWS, commits * KEYS, commits * KEYS), found
    return {"seconds": seconds, "aborts": aborts, "commits": commits}


def contended(given):
    # Short statements are mostly planning, which the quick compiler serves best.
    spark = session(given, WRITERS, "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC")
    for kind in given["kinds"][::2]:
        for side in SIDES:
            race(spark, side, kind, "MERGE", 1)
    for kind in given["kinds"]:
        for verb in ("UPDATE", "MERGE"):
            yield {
                "kind": kind["name"],
                "work": verb,
                **{side: race(spark, side, kind, verb, TURNS) for side in SIDES},
            }


def rows_of(ids, salt):
    return (
        f"SELECT id, CAST(id % 1000 + {salt} AS int) AS n, id * 0.37D AS price, "
        f"date_add(DATE '2020-01-01', CAST(id % 2000 AS int)) AS day, "
        f"md5(CAST(id + {salt} AS string)) AS note FROM {ids}"
    )


def load_and_merge(spark, side, kind, count):
    table = new_table(spark, side, kind, "id bigint, n int, price double, day date, note string")
    scan = f"SELECT count(*), sum(n), max(price), max(day), max(note) FROM {table}"
    # A tenth as many rows. Half are new, and the others lie in every file.
    source = rows_of(f"range(0, {2 * count}, 20, 2)", 1)
    merge = (
        f"MERGE INTO {table} t USING ({source}) s ON t.id = s.id "
        "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    )
    steps = {
        "INSERT": f"INSERT INTO {table} {rows_of(f'range(0, {count}, 1, 4)', 0)}",
        "scan": scan,
        "MERGE": merge,
        "scan after it": scan,
    }
    results = {name: timed(lambda text=text: spark.sql(text).collect()) for name, text in steps.items()}
    spark.sql(f"DROP TABLE {table} PURGE")
    return {name: seconds for name, (seconds, _) in results.items()}, results["scan after it"][1]


def large(given):
    spark = session(given, os.cpu_count(), "")
    for kind in given["kinds"]:
        runs = {side: [] for side in SIDES}
        for count in [LARGE_ROWS // 5] + [LARGE_ROWS] * REPEATS:
            checksums = []
            for side in random.sample(SIDES, 2):
                seconds, checksum = load_and_merge(spark, side, kind, count)
                runs[side].append(seconds)
                checksums.append(checksum)
            assert checksums[0] == checksums[1], checksums
        for work in runs["stock"][0]:
            medians = {
                side: {"seconds": statistics.median(run[work] for run in runs[side][1:])} for side in SIDES
            }
            yield {"kind": kind["name"], "work": work, **medians}


if __name__ == "__main__":
    for result in {"contended": contended, "large": large}[sys.argv[1]](json.load(sys.stdin)):
        print(json.dumps(result), flush=True)
