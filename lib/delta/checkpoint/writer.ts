import { open, stat } from "node:fs/promises";
import type { Database } from "../../duckdb/database.ts";
import { sqlFileList, sqlIdentifier, sqlString } from "../../duckdb/sql.ts";
import { hasExpired } from "../commit/applications.ts";
import { vectorId } from "../deletes/vector-descriptor.ts";
import { type Action, formatAction, type Remove } from "../log/actions.ts";
import { quoteNumbers } from "../log/exact-json.ts";
import { checkpointName, HINT_NAME, type LogFolder } from "../log/folder.ts";
import { commitsOf, type Segment } from "../log/loader.ts";
import { isTrue, parseIntervalMs } from "../protocol/properties.ts";
import type { FileEntry } from "../snapshot/file.ts";
import { pathFromUri } from "../snapshot/paths.ts";
import type { Rules } from "../snapshot/rules.ts";
import type { DeltaSnapshot } from "../snapshot/snapshot.ts";
import { parsedPartitionSql, parsedStatisticsSql } from "../statistics/parsed.ts";
import { type ActionName, CHECKPOINT_COLUMNS, structTypeOf } from "./columns.ts";
import { PackedEntries } from "./packed-entries.ts";
import { CheckpointReader } from "./reader.ts";

const WEEK_MS = 7 * 86_400_000;
/** The event loop gets a turn after this many actions. */
const BATCH_ACTIONS = 250;
const MAX_ACTION_BYTES = 2 ** 25;
const ROW_GROUP_ROWS = 50_000;

export interface CheckpointJob {
  readonly folder: LogFolder;
  readonly database: Database;
  readonly snapshot: DeltaSnapshot;
  /** Leads to the snapshot's version. The tombstones come from it, and without it there are none. */
  readonly segment: Segment | undefined;
  readonly nowMs: number;
  /** Asked last of all: whether the log is still the one that the snapshot came from. */
  mayPublish(): Promise<boolean>;
}

/** Writes one Parquet file under the classic name, which both kinds of checkpoint may use, and then the hint. */
export function writeCheckpoint(job: CheckpointJob): Promise<void> {
  const { folder, database, snapshot } = job;
  return database.session(async ({ connection, scratchPath }) => {
    const [lines, parquet] = [scratchPath(".json"), scratchPath(".parquet")];
    const size = await writeLines(job, lines);
    await connection.run(`
      COPY (${rowsSql(lines, snapshot.rules)}) TO ${sqlString(parquet)}
      (FORMAT parquet, COMPRESSION ${snapshot.layout.compression}, ROW_GROUP_SIZE ${ROW_GROUP_ROWS})`);
    const sizeInBytes = (await stat(parquet)).size;
    if (!(await job.mayPublish())) return;
    await folder.storage.adopt(parquet, folder.locate(checkpointName(snapshot.version)));
    const hint = { version: Number(snapshot.version), size, sizeInBytes, numOfAddFiles: snapshot.files.size };
    // Hadoop's local file system would check the new hint against the old one's checksum.
    await folder.storage.delete(folder.locate(`.${HINT_NAME}.crc`));
    await folder.storage.put(folder.locate(HINT_NAME), Buffer.from(JSON.stringify(hint)));
  });
}

function isV2({ features, properties }: Rules): boolean {
  return features.has("v2Checkpoint") && properties["delta.checkpointPolicy"]?.toLowerCase() === "v2";
}

function hasStructs({ properties }: Rules): boolean {
  return isTrue(properties["delta.checkpoint.writeStatsAsStruct"]);
}

/** Writes the checkpoint's actions as JSON lines, and counts them. */
async function writeLines(job: CheckpointJob, path: string): Promise<number> {
  const format = hasStructs(job.snapshot.rules) ? formatWithQuotedStatistics : formatAction;
  const file = await open(path, "wx");
  let count = 0;
  const write = async (actions: Iterable<Action>): Promise<void> => {
    let batch = "";
    for (const action of actions) {
      batch += `${format(action)}\n`;
      if (++count % BATCH_ACTIONS !== 0) continue;
      await file.appendFile(batch);
      batch = "";
    }
    await file.appendFile(batch);
  };
  try {
    await write(headerActions(job));
    const { entries } = job.snapshot.state;
    const { base, changedPaths, changed } = entries.layers;
    if (base instanceof PackedEntries && format === formatAction) {
      const before = count;
      for (const lines of base.linesWithout(changedPaths)) await file.appendFile(lines);
      await write(addsOf(changed));
      count = before + entries.size;
    } else await write(addsOf(entries.values()));
    await writeTombstones(job, write);
    return count;
  } finally {
    await file.close();
  }
}

function formatWithQuotedStatistics(action: Action): string {
  const stats = action.add?.stats;
  if (stats === undefined) return formatAction(action);
  return `${formatAction(action).slice(0, -1)},"quotedStats":${JSON.stringify(quoteNumbers(stats))}}`;
}

function* headerActions({ snapshot, nowMs }: CheckpointJob): Iterable<Action> {
  const { state, rules, version } = snapshot;
  if (isV2(rules)) yield { checkpointMetadata: { version: Number(version) } };
  yield { protocol: state.protocol };
  if (state.metadata) {
    const { format, configuration } = state.metadata;
    const required = {
      format: { ...format, options: format.options ?? {} },
      configuration: configuration ?? {},
    };
    yield { metaData: { ...state.metadata, ...required } };
  }
  for (const txn of state.transactions.values()) if (!hasExpired(txn, rules.properties, nowMs)) yield { txn };
  for (const domainMetadata of state.domains.values()) yield { domainMetadata };
}

function* addsOf(entries: Iterable<FileEntry>): Iterable<Action> {
  for (const { add } of entries) yield { add: { ...add, dataChange: false } };
}

/** The newest remove of each file that is not live again, until its retention ends. */
async function writeTombstones(
  { folder, database, snapshot, segment, nowMs }: CheckpointJob,
  write: (actions: Iterable<Action>) => Promise<void>,
): Promise<void> {
  if (!segment) return;
  const retention = snapshot.properties["delta.deletedFileRetentionDuration"];
  // A retention that cannot be read must not shorten the real one.
  const retentionMs = retention === undefined ? WEEK_MS : (parseIntervalMs(retention) ?? Infinity);
  const keyOf = (remove: Remove): string =>
    `${pathFromUri(folder.table, remove.path)}\0${vectorId(remove.deletionVector)}`;
  function* kept(removes: Iterable<Remove>): Iterable<Action> {
    for (const remove of removes) {
      const live = snapshot.state.entries.get(pathFromUri(folder.table, remove.path));
      if (live && vectorId(live.add.deletionVector) === vectorId(remove.deletionVector)) continue;
      if ((remove.deletionTimestamp ?? 0) > nowMs - retentionMs)
        yield { remove: { ...remove, dataChange: false } };
    }
  }

  const recent = new Map<string, Remove>();
  for await (const { actions } of commitsOf(folder, segment)) {
    for (const { remove } of actions) if (remove) recent.set(keyOf(remove), remove);
  }
  await write(kept(recent.values()));
  if (!segment.checkpoint) return;
  const previous = await CheckpointReader.open(folder, database, segment.checkpoint);
  await previous.readFiles("remove", (actions) =>
    write(kept(actions.flatMap(({ remove }) => (remove && !recent.has(keyOf(remove)) ? [remove] : [])))),
  );
}

function rowsSql(lines: string, rules: Rules): string {
  const actions: ActionName[] = ["add", "remove", "metaData", "protocol", "txn", "domainMetadata"];
  if (isV2(rules)) actions.push("checkpointMetadata", "sidecar");
  const types = actions.map((action) => `${sqlString(action)}: ${sqlString(structTypeOf(action))}`);
  const columns = actions.map((action) =>
    action === "add" && hasStructs(rules) ? `${addWithStructsSql(rules)} AS "add"` : sqlIdentifier(action),
  );
  return `
    SELECT ${columns.join(", ")}
    FROM read_json(${sqlFileList([lines])}, format = 'newline_delimited', hive_partitioning = false,
      maximum_object_size = ${MAX_ACTION_BYTES}, columns = {${types.join(", ")}, 'quotedStats': 'VARCHAR'})`;
}

function addWithStructsSql(rules: Rules): string {
  const keepsText = rules.properties["delta.checkpoint.writeStatsAsJson"]?.toLowerCase() !== "false";
  const members = Object.keys(CHECKPOINT_COLUMNS.add)
    .filter((name) => keepsText || name !== "stats")
    .map((name) => `${sqlIdentifier(name)} := "add".${sqlIdentifier(name)}`);
  const partition = parsedPartitionSql('"add".partitionValues', rules);
  if (partition) members.push(`partitionValues_parsed := ${partition}`);
  const json = "CASE WHEN json_valid(quotedStats) THEN quotedStats END";
  members.push(`stats_parsed := ${parsedStatisticsSql(json, rules)}`);
  return `CASE WHEN "add" IS NOT NULL THEN struct_pack(${members.join(", ")}) END`;
}
