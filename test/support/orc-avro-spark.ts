import type { TestTable } from "./lake.ts";
import type { Spark } from "./spark.ts";

// What Spark's SQL cannot write, through the Java libraries in its session.

const PRELUDE = `
jvm = spark._jvm
iceberg = jvm.org.apache.iceberg
def load(name):
    return iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, "lake." + name)
def array(kind, values):
    made = spark.sparkContext._gateway.new_array(kind, len(values))
    for at, value in enumerate(values):
        made[at] = value
    return made
def factory(table, form):
    builder = getattr(iceberg.data, "GenericFileWriterFactory$Builder")(table)
    return builder.dataFileFormat(form).deleteFileFormat(form)
def output(table, form):
    return iceberg.io.OutputFileFactory.builderFor(table, 1, 1).format(form).build().newOutputFile()
`;

/** Commits a file of equality deletes on `id`, as Flink would. The table has no partitions. */
export async function deleteKeys(spark: Spark, table: TestTable, format: string, ids: number[]) {
  await spark.run(
    `${PRELUDE}
table, form = load(args[0]), iceberg.FileFormat.fromString(args[1])
keys = table.schema().select(["id"])
builder = factory(table, form).equalityFieldIds(array(jvm.int, [1])).equalityDeleteRowSchema(keys)
writer = builder.build().newEqualityDeleteWriter(output(table, form), table.spec(), None)
for each in args[2]:
    writer.write(iceberg.data.GenericRecord.create(keys).copy("id", each))
writer.close()
table.newRowDelta().addDeletes(writer.toDeleteFile()).commit()`,
    [table.name, format, ids],
  );
}

/** Appends the rows of one table to another of the same schema, by Iceberg's own reader and writer. */
export async function copyAs(spark: Spark, from: TestTable, to: TestTable, format: string) {
  await spark.run(
    `${PRELUDE}
table, form = load(args[1]), iceberg.FileFormat.fromString(args[2])
writer = factory(table, form).build().newDataWriter(output(table, form), table.spec(), None)
records = iceberg.data.IcebergGenerics.read(load(args[0])).build().iterator()
while records.hasNext():
    writer.write(records.next())
writer.close()
table.newAppend().appendFile(writer.toDataFile()).commit()`,
    [from.name, to.name, format],
  );
}

/** Writes a query's rows without field ids, as Hive would, from a JVM in this time zone. */
export async function writePlain(spark: Spark, query: string, folder: string, how: PlainWriting) {
  await spark.run(
    `zones = spark._jvm.java.util.TimeZone
before = zones.getDefault()
zones.setDefault(zones.getTimeZone(args["zone"]))
try:
    spark.sql(args["query"]).coalesce(1).write.options(**args["options"]).orc(args["folder"])
finally:
    zones.setDefault(before)`,
    { zone: "UTC", options: {}, ...how, query, folder },
  );
}

interface PlainWriting {
  readonly zone?: string;
  readonly options?: Record<string, string>;
}

/** A file of one column of strings, of a type such as `char(5)`, which Spark would store as `string`. */
export async function writeStrings(spark: Spark, path: string, schema: string, values: string[]) {
  await spark.run(
    `from py4j.java_gateway import get_field, set_field
orc, hadoop = spark._jvm.org.apache.orc, spark._jvm.org.apache.hadoop
schema = orc.TypeDescription.fromString(args[1])
options = orc.OrcFile.writerOptions(hadoop.conf.Configuration()).setSchema(schema)
writer, batch = orc.OrcFile.createWriter(hadoop.fs.Path(args[0]), options), schema.createRowBatch()
for at, value in enumerate(args[2]):
    for column in get_field(batch, "cols"):
        column.setVal(at, bytearray(value.encode()))
set_field(batch, "size", len(args[2]))
writer.addRowBatch(batch)
writer.close()`,
    [path, schema, values],
  );
}
