import { isUtf8 } from "node:buffer";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, describe, expect, test } from "vitest";
import { DeltaFormat } from "../../../lib/delta/format.ts";
import { systemEnvironment as environment } from "../../../lib/environment.ts";
import { present } from "../../../lib/errors.ts";
import { parseSchema } from "../../../lib/expression/ddl.ts";
import { IcebergFormat } from "../../../lib/iceberg/format.ts";
import { LocalStorage } from "../../../lib/storage/local.ts";
import type { ColumnStatistics } from "../../../lib/table/file.ts";
import { folderValue, partitionFolder } from "../../../lib/table/partition-text.ts";
import { compareScalars, type Scalar, type Value } from "../../../lib/table/value.ts";
import { PRIMITIVE_TYPES, SEED, typeOf, values } from "../../support/expressions.ts";
import { changeOf } from "../../support/iceberg.ts";
import { openMachine } from "../simulate.ts";

const machine = await openMachine();
afterAll(() => machine.close());
const options = { storage: new LocalStorage(), database: machine.database, environment };

const FILES = 60;
const DELTA_TYPES = PRIMITIVE_TYPES.filter((name) => !/^(fixed|uuid|time$)|_ns$/.test(name));
// Bounds are cut far sooner than usual, so that short values are cut too.
const DELTA = { "delta.dataSkippingStringPrefixLength": "3", "delta.checkpointInterval": "1" };
const AS_STRUCTS = {
  "delta.checkpoint.writeStatsAsStruct": "true",
  "delta.checkpoint.writeStatsAsJson": "false",
};
const PLACES = [
  {
    place: "a Delta commit",
    format: new DeltaFormat(options),
    types: DELTA_TYPES,
    properties: { ...DELTA, "delta.checkpointInterval": "9" },
  },
  {
    place: "a Delta checkpoint",
    format: new DeltaFormat(options),
    types: DELTA_TYPES,
    properties: { ...DELTA, ...AS_STRUCTS },
  },
  {
    place: "an Iceberg manifest",
    format: new IcebergFormat(options),
    types: PRIMITIVE_TYPES.filter((name) => !["tinyint", "smallint"].includes(name)),
    properties: { "format-version": "3", "write.metadata.metrics.default": "truncate(3)" },
  },
];

const isOrdered = (value: Value): value is Scalar => value !== null && !Number.isNaN(value);

function statisticsOf(column: readonly Value[]): ColumnStatistics {
  const sorted = column.filter(isOrdered).sort(compareScalars);
  const nullCount = column.filter((value) => value === null).length;
  return {
    min: sorted[0],
    max: sorted.at(-1),
    nullCount,
    nanCount: column.length - sorted.length - nullCount,
  };
}

/** Delta keeps a partition value as text, in which nothing and NULL are the same. */
function fitsDelta(value: Value): boolean {
  return value instanceof Uint8Array ? value.length > 0 && isUtf8(value) : value !== "";
}

describe.each(PLACES)("in $place", ({ place, format, types, properties }) => {
  /** Commits a file for each sample, to a table that is partitioned by the first of each pair of columns. */
  const written = (async () => {
    const declared = parseSchema(types.flatMap((name, at) => [`p${at} ${name}`, `c${at} ${name}`]).join());
    const partitionBy = types.map((_, at) => ({
      sourceId: declared[2 * at].id,
      transform: { kind: "identity" } as const,
    }));
    const location = join(machine.scratchFolder, place);
    const address = await format.create({ name: "t", location, fields: declared, partitionBy, properties });
    const log = format.open(address);
    const base = await log.latest();
    const { spec, fields } = base.layout;
    const sample = <Item>(items: fc.Arbitrary<Item>) => fc.sample(items, { seed: SEED, numRuns: FILES });
    const columns = types.map((name, at) => ({
      field: fields[2 * at + 1],
      partitions: sample(
        values(typeOf(name)).filter((value) => format.name === "iceberg" || fitsDelta(value)),
      ),
      contents: sample(fc.array(values(typeOf(name)), { minLength: 3, maxLength: 3 })),
    }));
    const added = Array.from({ length: FILES }, (_, file) => ({
      path: `${file}.parquet`,
      sizeBytes: 1,
      rowCount: 3,
      partition: { spec, values: columns.map(({ partitions }) => partitions[file]) },
      columns: new Map(columns.map(({ field, contents }) => [field.id, statisticsOf(contents[file])])),
    }));
    await (await log.prepare(base, changeOf({ added }))).publish();
    await log.maintain(await log.latest());
    const { files } = await format.open(address).latest();
    return { columns, files: added.map(({ path }) => present(files.get(path), "a file")) };
  })();

  test.each(types)("partition values of type %s come back exactly", async (name) => {
    const { columns, files } = await written;
    const at = types.indexOf(name);
    expect(files.map(({ partition }) => partition.values[at])).toEqual(columns[at].partitions);
  });

  test.each(types)("statistics of type %s still hold for every row", async (name) => {
    const { columns, files } = await written;
    const { field, contents } = columns[types.indexOf(name)];
    for (const [at, file] of files.entries()) {
      const { min, max, nullCount, nanCount } = file.statistics([field]) ?? {};
      const truth = statisticsOf(contents[at]);
      const outside = contents[at]
        .filter(isOrdered)
        .filter(
          (value) => compareScalars(min ?? value, value) > 0 || compareScalars(max ?? value, value) < 0,
        );
      expect(outside).toEqual([]);
      expect([nullCount, nanCount ?? truth.nanCount]).toEqual([truth.nullCount, truth.nanCount]);
    }
    const hasBounds = files.some((file) => file.statistics([field])?.max !== undefined);
    expect(hasBounds).toBe(format.name === "delta" ? !["boolean", "binary"].includes(name) : name !== "uuid");
  });
});

test.each(PRIMITIVE_TYPES)("a partition's folder gives its %s back, and is one folder", (name) => {
  const field = { name: "a/b=c", sourceId: 1, transform: { kind: "identity" }, type: typeOf(name) } as const;
  const property = fc.property(values(field.type), (value) => {
    const folder = partitionFolder({ spec: { id: 0, fields: [field] }, values: [value] });
    expect(folder).not.toContain("/");
    expect(folderValue({ emptyPartitionIsNull: false } as never, field, `${folder}/f.parquet`)).toEqual(
      value,
    );
  });
  fc.assert(property, { seed: SEED });
});
