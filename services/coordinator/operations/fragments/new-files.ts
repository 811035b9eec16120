import { allFinished, runsOf } from "../../../../lib/collections.ts";
import { hasReason, LakegateError } from "../../../../lib/errors.ts";
import { leadsIntoCollection, resolvePath } from "../../../../lib/expression/names.ts";
import { parseNames } from "../../../../lib/expression/parse.ts";
import { mustMatch } from "../../../../lib/expression/prune.ts";
import type { NewFile as NewFileMessage } from "../../../../lib/gen/lakegate/v1/commit_pb.ts";
import { assertFitsTable, mayLackValues } from "../../../../lib/parquet/fit.ts";
import { decodeFooter, FILE, parseFooter, readFooterBytes } from "../../../../lib/parquet/footer.ts";
import { footerStatistics } from "../../../../lib/parquet/statistics.ts";
import { confine, isAbsolute, normalizeLocation } from "../../../../lib/storage/location.ts";
import type { ReadRange } from "../../../../lib/storage/pieces.ts";
import type { Storage } from "../../../../lib/storage/storage.ts";
import type { ColumnStatistics, NewFile } from "../../../../lib/table/file.ts";
import { asDataFile } from "../../../../lib/table/file.ts";
import { folderValue, requestedValues } from "../../../../lib/table/partition-text.ts";
import { childrenOf, type Field, formatType, isPrimitive, leafOf } from "../../../../lib/table/schema.ts";
import type { Layout, Snapshot } from "../../../../lib/table/snapshot.ts";
import { compareScalars, type Scalar, type Value } from "../../../../lib/table/value.ts";
import { parseScalar } from "../../../../lib/table/value-text.ts";
import type { RowCheck } from "../../../../lib/tasks/rows.ts";
import type { Job } from "../../engine/table.ts";
import { checksOf } from "../../rules/constraints.ts";

const RESERVED_FOLDER = /^(_lakegate|_delta_log)\//;

/** Each file that is being looked at holds memory, and a place in the queue that all file calls share. */
const FILES_AT_ONCE = 256;

/** A writer's files as the table will hold them. Every row must meet `demand` too. */
export async function resolveNewFiles(
  job: Job,
  snapshot: Snapshot,
  files: readonly NewFileMessage[],
  demand?: RowCheck,
): Promise<NewFile[]> {
  const resolved = [];
  for (const run of runsOf(files, FILES_AT_ONCE))
    resolved.push(...(await allFinished(run.map((file) => resolveNewFile(job, snapshot, file, demand)))));
  const known = resolved.find(({ path }) => snapshot.files.get(path));
  if (known) throw new LakegateError("ALREADY_EXISTS", `${known.path} is already in the table`);
  return resolved;
}

/** Where the writer's word is enough, only the footer is read. */
async function resolveNewFile(
  { table, signal }: Job,
  snapshot: Snapshot,
  given: NewFileMessage,
  demand: RowCheck | undefined,
): Promise<NewFile> {
  const { layout } = snapshot;
  const { storage } = table.context;
  const isOfOtherSpec = (given.partitionSpecId ?? layout.spec.id) !== layout.spec.id;
  const file = isOfOtherSpec ? { ...given, partitionValues: {} } : given;
  // Only keys that are in a table already keep doubled slashes. A new file gets the one spelling that engines agree on.
  const spelled = isAbsolute(file.path) ? normalizeLocation(file.path) : file.path;
  const { path, location } = await confine(storage, layout.location, spelled);
  if (RESERVED_FOLDER.test(path))
    throw new LakegateError("BAD_FILE", `${path} lies in a folder for metadata`);
  const stated = isOfOtherSpec ? undefined : vouchedFile(snapshot, path, file);
  const vouched = stated && (await borneOut(storage, location, layout, stated, file.trustFooter));
  if (vouched && (!demand || mustMatch(demand.condition, asDataFile(vouched)))) return vouched;
  const checks = [...checksOf(snapshot), ...(demand ? [demand] : [])];
  const input = { layout, checks, path, partitionValues: file.partitionValues };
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

/** The file, if it ends just where its writer said, in a footer that agrees and that leaves no doubt. */
async function borneOut(
  storage: Storage,
  location: string,
  layout: Layout,
  file: NewFile,
  trustsFooter: boolean,
): Promise<NewFile | undefined> {
  // One byte more is asked for, so that a longer file gives a read of the wrong length.
  const read: ReadRange = (offset, length) => storage.read(location, { offset, length: length + 1 });
  const bytes = await readFooterBytes(read, file.sizeBytes);
  const metadata = parseFooter(bytes);
  if (metadata?.rowCount !== file.rowCount || assertFitsTable(layout, metadata, file.path).length > 0)
    return undefined;
  if (!trustsFooter) return file;
  if (mayLackValues(layout, metadata, file.partition)) return undefined;
  const rowGroups = decodeFooter(bytes)?.structs(FILE.rowGroups) ?? [];
  const columns = footerStatistics(layout, metadata, rowGroups, (id) => file.columns.get(id)?.nanCount === 0);
  for (const [id, stated] of file.columns) {
    const known = Object.entries(stated).filter(([, value]) => value !== undefined);
    columns.set(id, { ...columns.get(id), ...Object.fromEntries(known) });
  }
  return { ...file, columns };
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
  const isGenerated = ({ generatedSql, identity }: Field): boolean =>
    (generatedSql ?? identity) !== undefined;
  const isLimited = (field: Field): boolean => limitsValues(field, !file.trustFooter) || isGenerated(field);
  if (constraints.length > 0 || layout.fields.some(isLimited)) return undefined;
  const requested = requestedValues(layout, file.partitionValues);
  const values = layout.spec.fields.map((field, index) =>
    requested[index] === undefined ? folderValue(layout, field, path) : requested[index],
  );
  if (values.includes(undefined)) return undefined;
  const partition = { spec: layout.spec, values: values as Value[] };
  return { path, sizeBytes, rowCount, partition, columns: vouchedStatistics(layout.fields, path, file) };
}

function limitsValues({ nullable, maxLength, type }: Field, countsNotNull: boolean): boolean {
  // A map's keys cannot be NULL in any file.
  const children = type.kind === "map" ? [{ ...type.key, nullable: true }, type.value] : childrenOf(type);
  return (
    (countsNotNull && !nullable) ||
    maxLength !== undefined ||
    children.some((child) => limitsValues(child, countsNotNull))
  );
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
