import { allFinished, atLeastOne, runsOf } from "../../../lib/collections.ts";
import { LakegateError, toLakegateError } from "../../../lib/errors.ts";
import { parseSelectList } from "../../../lib/expression/select-list.ts";
import { whereOf } from "../../../lib/expression/selection.ts";
import type { ReadSet } from "../../../lib/gen/lakegate/v1/commit_pb.ts";
import type { FromTable, Rows } from "../../../lib/gen/lakegate/v1/common_pb.ts";
import { referenceTo } from "../../../lib/table/file.ts";
import { taskRunsOf } from "../../../lib/table/file-runs.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { Part, Read } from "../../../lib/tasks/rows.ts";
import type { Job, Table } from "../engine/table.ts";
import { predicateRead } from "../rules/tiers.ts";
import type { OpenTables } from "../tables/open-tables.ts";

const BYTES_PER_TASK = 128 * 2 ** 20;
const TASKS_AT_ONCE = 4;

export interface Source {
  readonly table: Table;
  readonly snapshot: Snapshot;
}

/** Finds the tables that one request takes rows from. It is asked on every plan, and a new snapshot is read anew. */
export interface SourceTables {
  open(from: Pick<FromTable, "table" | "version">): Promise<Source>;
}

/** For one request, which so sees one version of each table. */
export function sourceTablesOf(tables: OpenTables): SourceTables {
  const opened = new Map<string, Source>();
  return {
    async open({ table: name, version }) {
      const key = `${version} ${name}`;
      const source =
        opened.get(key) ??
        (await tables.follow({ table: name }, version === undefined, async (table) => ({
          table,
          snapshot: await table.snapshotFor({ version }),
        })));
      opened.set(key, source);
      return source;
    },
  };
}

/** Whether a request's rows, or those of one of its key sets, are a table's. */
export function hasSourceTable(request: { rows?: Rows | undefined; readSet?: ReadSet | undefined }): boolean {
  const holders = [request, ...(request.readSet?.keySets ?? [])];
  return holders.some(({ rows }) => rows?.source.case === "fromTable");
}

interface Scanned {
  readonly snapshot: Snapshot;
  /** At least one. */
  readonly parts: readonly Part[];
  readonly fields: readonly Field[];
}

/** Rows that are still in a table. `base` is always the snapshot of the table that is written. */
export class TableSource {
  readonly #from: FromTable;
  readonly #sources: SourceTables;
  #scanned: Scanned | undefined;

  constructor(from: FromTable, sources: SourceTables) {
    if (from.table === "") throw new LakegateError("BAD_REQUEST", "fromTable names no table");
    this.#from = from;
    this.#sources = sources;
  }

  /** Whether they are those of the very snapshot that a transaction on this table is planned on. */
  isOwn({ name }: Table): boolean {
    return this.#from.table === name && this.#from.version === undefined;
  }

  /** What a transaction reads of its own table by taking them. */
  readOf({ table }: Job, base: Snapshot): Read | undefined {
    const { where } = this.#from;
    return this.isOwn(table) ? predicateRead(where ?? "true", whereOf(base, where)) : undefined;
  }

  /** The rows as Parquet files, which belong to `job`. */
  async scan(job: Job, base: Snapshot): Promise<Scanned> {
    const isOwn = this.isOwn(job.table);
    try {
      const source = isOwn ? { table: job.table, snapshot: base } : await this.#sources.open(this.#from);
      const known = this.#scanned;
      if (known?.snapshot === source.snapshot && job.temporaryFiles.hasParts(known.parts)) return known;
      this.#scanned = await scan(job, source, this.#from);
      return this.#scanned;
    } catch (error) {
      throw isOwn ? error : ofSource(toLakegateError(error), this.#from.table);
    }
  }
}

async function scan(job: Job, { table, snapshot }: Source, from: FromTable): Promise<Scanned> {
  const { layout } = snapshot;
  const where = whereOf(snapshot, from.where);
  const { columns, fields } = parseSelectList(from.columns, layout.fields);
  const selected = await snapshot.files.selectInTurns(where, table.context.environment, job.signal);
  const runs = [...atLeastOne(taskRunsOf(selected, BYTES_PER_TASK))];
  // The results of many tasks would add up in memory.
  const whole = runs.length > 1 ? "staged" : "anywhere";
  const parts: Part[] = [];
  for (const some of runsOf(runs, TASKS_AT_ONCE)) {
    const scans = some.map(async (files) => {
      const input = { layout, files: files.map(referenceTo), where, columns, whole } as const;
      const made = await table.context.tasks.run("scan", input, job.signal);
      job.temporaryFiles.addParts(made);
      return made;
    });
    parts.push(...(await allFinished(scans)).flat());
  }
  return { snapshot, parts, fields };
}

/** Nothing may take the source's redirect, or its missing file, for one of the table that is written. */
function ofSource(error: LakegateError, name: string): LakegateError {
  const { destination: _destination, missing: _missing, ...metadata } = error.metadata;
  return new LakegateError(error.reason, `fromTable ${name}: ${error.detail}`, {
    metadata: { ...metadata, fromTable: name },
    cause: error,
  });
}
