import { hasReason, LakegateError } from "../../../../lib/errors.ts";
import { leadsIntoCollection, resolvePath } from "../../../../lib/expression/names.ts";
import { parseNames } from "../../../../lib/expression/parse.ts";
import type { NewFile as NewFileMessage } from "../../../../lib/gen/lakegate/v1/commit_pb.ts";
import { assertFitsTable } from "../../../../lib/parquet/fit.ts";
import { parseFooter, type ReadRange, readFooterBytes } from "../../../../lib/parquet/footer.ts";
import { confine } from "../../../../lib/storage/location.ts";
import type { Storage } from "../../../../lib/storage/storage.ts";
import type { ColumnStatistics, NewFile } from "../../../../lib/table/file.ts";
import { folderValue, requestedValues } from "../../../../lib/table/partition-text.ts";
import { childrenOf, type Field, formatType, isPrimitive, leafOf } from "../../../../lib/table/schema.ts";
import type { Layout, Snapshot } from "../../../../lib/table/snapshot.ts";
import { compareScalars, type Scalar, type Value } from "../../../../lib/table/value.ts";
import { parseScalar } from "../../../../lib/table/value-text.ts";
import type { Job } from "../../engine/table.ts";
import { checksOf } from "../../rules/constraints.ts";

const RESERVED_FOLDER = /^(_lakegate|_delta_log)\//;

/** A writer's file as the table will hold it. Where the writer's word is enough, only its footer is read. */
export async function resolveNewFile(
  { table, signal }: Job,
  snapshot: Snapshot,
  file: NewFileMessage,
): Promise<NewFile> {
  const { layout } = snapshot;
  const { storage } = table.context;
  const { path, location } = await confine(storage, layout.location, file.path);
  if (RESERVED_FOLDER.test(path))
    throw new LakegateError("BAD_FILE", `${path} lies in a folder for metadata`);
  const vouched = vouchedFile(snapshot, path, file);
  if (vouched && (await isBorneOut(storage, location, layout, vouched))) return vouched;
  const input = { layout, checks: checksOf(snapshot), path, partitionValues: file.partitionValues };
  const inspected = await table.context.tasks.run("inspect", input, signal).catch(async (error: unknown) => {
    if (hasReason(error, "BAD_FILE")) await table.sequencer.vacuumLists.assertUnlisted([path]);
    throw error;
  });
  for (const fact of ["sizeBytes", "rowCount"] as const) {
    if (file[fact] === undefined || file[fact] === BigInt(inspected[fact])) continue;
    throw new LakegateError("BAD_FILE", `the ${fact} of ${path} is ${inspected[fact]}, not ${file[fact]}`);
  }
  return inspected;
}

/** Whether the file ends, just where its writer said, in a footer that agrees and that leaves no doubt. */
async function isBorneOut(
  storage: Storage,
  location: string,
  layout: Layout,
  file: NewFile,
): Promise<boolean> {
  // One byte more is asked for, so that a longer file gives a read of the wrong length.
  const read: ReadRange = (offset, length) => storage.read(location, { offset, length: length + 1 });
  const metadata = parseFooter(await readFooterBytes(read, file.sizeBytes));
  return metadata?.rowCount === file.rowCount && assertFitsTable(layout, metadata, file.path).length === 0;
}

function vouchedFile(
  { layout, constraints }: Snapshot,
  path: string,
  file: NewFileMessage,
): NewFile | undefined {
  if (file.sizeBytes === undefined || file.rowCount === undefined) return undefined;
  const sizeBytes = toCount(file.sizeBytes, `the size of ${path}`);
  const rowCount = toCount(file.rowCount, `the row count of ${path}`);
  if (sizeBytes === 0) throw new LakegateError("BAD_FILE", `${path} is empty, which no Parquet file is`);
  const isGenerated = ({ generatedSql }: Field): boolean => generatedSql !== undefined;
  if (constraints.length > 0 || layout.fields.some(limitsValues) || layout.fields.some(isGenerated))
    return undefined;
  const requested = requestedValues(layout, file.partitionValues);
  const values = layout.spec.fields.map((field, index) =>
    requested[index] === undefined ? folderValue(layout, field, path) : requested[index],
  );
  if (values.includes(undefined)) return undefined;
  const partition = { spec: layout.spec, values: values as Value[] };
  return { path, sizeBytes, rowCount, partition, columns: vouchedStatistics(layout.fields, path, file) };
}

function limitsValues({ nullable, maxLength, type }: Field): boolean {
  // A map's keys cannot be NULL in any file.
  const children = type.kind === "map" ? [{ ...type.key, nullable: true }, type.value] : childrenOf(type);
  return !nullable || maxLength !== undefined || children.some(limitsValues);
}

function vouchedStatistics(
  fields: readonly Field[],
  path: string,
  file: NewFileMessage,
): Map<number, ColumnStatistics> {
  const columns = new Map<number, ColumnStatistics>();
  for (const [name, given] of Object.entries(file.statistics)) {
    const names = fields.some((field) => field.name === name) ? [name] : parseNames(name, fields);
    // No predicate is tested against the bounds of elements, keys or values.
    if (leadsIntoCollection(names, fields)) continue;
    const { id, type } = leafOf(resolvePath(names, fields));
    const refuse = (problem: string): never => {
      throw new LakegateError("BAD_FILE", `the statistics of ${name} in ${path} ${problem}`);
    };
    const bound = (text: string | undefined): Scalar | undefined => {
      if (text === undefined) return undefined;
      const value = isPrimitive(type) ? parseScalar(text, type) : undefined;
      if (value === undefined) refuse(`hold ${JSON.stringify(text)}, which is no ${formatType(type)}`);
      return Number.isNaN(value) ? undefined : value;
    };
    const count = (value: bigint | undefined): number | undefined => {
      if (value !== undefined && (value < 0n || value > (file.rowCount ?? 0n)))
        refuse(`count ${value} of its rows`);
      return value === undefined ? undefined : Number(value);
    };
    const [min, max] = [bound(given.min), bound(given.max)];
    if (min !== undefined && max !== undefined && compareScalars(min, max) > 0)
      refuse("have a minimum above the maximum");
    columns.set(id, { min, max, nullCount: count(given.nullCount), nanCount: count(given.nanCount) });
  }
  return columns;
}

function toCount(value: bigint, what: string): number {
  if (value >= 0n && value <= Number.MAX_SAFE_INTEGER) return Number(value);
  throw new LakegateError("BAD_FILE", `${what} cannot be ${value}`);
}
