"""Usage: foreach_batch.py INPUT_FOLDER CHECKPOINT_FOLDER

A Structured Streaming job whose executors write Parquet files into the table's folder, and whose driver
commits them. Spark repeats a batch that it had not yet marked as done; the batch's number is committed
together with its files, so the repeat is seen and skipped.
"""

import sys
import uuid

from pyspark.sql import DataFrame, SparkSession

import lakegate

SCHEMA = "id bigint, kind string, seen_at timestamp"


class LakegateSink:
    """For `foreachBatch`. Batch numbers belong to one checkpoint folder, so each needs its own `name`."""

    def __init__(self, table: lakegate.Table, name: str) -> None:
        self.location = table.location.replace("s3://", "s3a://", 1)
        self.writer = table.open_writer(name)

    def __call__(self, batch: DataFrame, batch_id: int) -> None:
        if batch_id <= int(self.writer.state or -1):
            print(f"Batch {batch_id} had already committed")
            return
        # A try that fails leaves its folder unused, and vacuum collects it.
        folder = f"batch-{batch_id}-{uuid.uuid4()}"
        batch.write.parquet(f"{self.location}/{folder}")
        written = batch.sparkSession.read.schema(batch.schema).parquet(f"{self.location}/{folder}")
        files = [f"{folder}/{uri.rsplit('/', 1)[1]}" for uri in written.inputFiles()]
        version = self.writer.write(files=files, state=str(batch_id)).version
        print(f"Batch {batch_id} committed as version {version}")


def main(input_folder: str, checkpoint_folder: str) -> None:
    # Spark starts its JVM with a fork, which can crash while a gRPC channel is open. So it goes first.
    spark = SparkSession.builder.config(
        "spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS"
    ).getOrCreate()
    table = lakegate.connect().create_table("spark.events", SCHEMA, if_not_exists=True)
    events = spark.readStream.schema(SCHEMA).option("maxFilesPerTrigger", 1).json(input_folder)
    stream = events.writeStream.foreachBatch(LakegateSink(table, "events-stream"))
    stream.option("checkpointLocation", checkpoint_folder).trigger(
        availableNow=True
    ).start().awaitTermination()


if __name__ == "__main__":
    main(*sys.argv[1:])
