import { statSync } from "node:fs";
import { create, type MessageInitShape } from "@bufbuild/protobuf";
import type { Table as ArrowTable } from "apache-arrow";
import {
  type Step,
  StepSchema,
  type TableStepsSchema,
  type TransactResponse,
} from "../../lib/gen/lakegate/v1/transaction_pb.ts";
import type { CallOptions } from "./calls.ts";
import { type FileChange, toFragment } from "./fragments.ts";
import { type Destination, inOneMessage, type RowsInput, withPayload } from "./payload.ts";
import type { RequestOptions } from "./resend.ts";
import type { Session } from "./session.ts";
import { ownFields, type ReadOptions, type Statement, type WriteOptions } from "./statements.ts";

/** What steps need of a table's client. */
export interface Target extends Destination {
  readonly name: string;
  readonly id: string;
  scan(options: ReadOptions): Promise<ArrowTable>;
}

export type Reads = Pick<WriteOptions, "readVersion" | "readSet" | "isolation">;

interface Entry {
  readonly table: Target;
  write: Statement | FileChange[];
  readonly stamp?: string | undefined;
  /** A stream of rows can be read only once. */
  encoded?: Promise<Step> | undefined;
}

/** The writes of a transaction, in order. */
export class Steps {
  readonly #entries: Entry[] = [];

  get isEmpty(): boolean {
    return this.#entries.length === 0;
  }

  /** The only write, while it can still go as a call of its own, whose rows may be of any size. */
  get sole(): Entry["write"] | undefined {
    const [first, ...others] = this.#entries;
    return others.length === 0 && !first?.encoded ? first?.write : undefined;
  }

  writes(table: Target): boolean {
    return this.#entries.some((entry) => entry.table === table);
  }

  addStatement(table: Target, statement: Statement): void {
    ownFields(statement);
    // The caller may fill its array, or write its file, again for the next statement.
    const { rows, ...fields } = statement as Statement & { rows?: RowsInput };
    const copy = Array.isArray(rows) || rows instanceof Uint8Array ? structuredClone(rows) : rows;
    const write = { ...structuredClone(fields), ...(rows && { rows: copy }) } as Statement;
    this.#entries.push({ table, write, stamp: stampOf(write) });
  }

  addChange(table: Target, change: FileChange): void {
    const last = this.#entries.at(-1);
    if (last?.table !== table || !Array.isArray(last.write)) this.#entries.push({ table, write: [change] });
    else {
      last.write.push(change);
      last.encoded = undefined;
    }
  }

  /** The `tables` of a request: each table with what was read there, and then the steps. */
  async encode(reads: ReadonlyMap<Target, Reads>): Promise<MessageInitShape<typeof TableStepsSchema>[]> {
    const tables = Array.from(reads, ([{ name, id }, read]) => ({
      table: name,
      tableId: id,
      ...read,
      steps: [] as Step[],
    }));
    const evolving = new Set<Target>();
    for (const entry of [...this.#entries]) {
      const { table, write } = entry;
      if ("evolveSchema" in write && write.evolveSchema) evolving.add(table);
      entry.encoded ??= encodeStep(entry, evolving.has(table));
      const step = await entry.encoded;
      if (tables.at(-1)?.table !== table.name) tables.push({ table: table.name, tableId: "", steps: [] });
      tables.at(-1)?.steps.push(step);
    }
    return tables;
  }

  async send(
    session: Session,
    reads: ReadonlyMap<Target, Reads>,
    options: RequestOptions & CallOptions,
  ): Promise<TransactResponse> {
    const request = { tables: await this.encode(reads), writer: session.writer };
    return session.write(options, (identity, limits) =>
      session.rpc.transactions.transact({ ...request, ...identity }, limits),
    );
  }
}

/** What tells a local file of rows from another that has taken its path. */
function stampOf(statement: Statement): string | undefined {
  if (!("rows" in statement && "file" in statement.rows)) return undefined;
  const { size, mtimeNs } = statSync(statement.rows.file, { bigint: true });
  return `${size} ${mtimeNs}`;
}

async function encodeStep({ table, write, stamp }: Entry, mayHaveNewColumns: boolean): Promise<Step> {
  if (Array.isArray(write))
    return create(StepSchema, { kind: { case: "fragments", value: { fragments: write.map(toFragment) } } });
  if (stampOf(write) !== stamp) throw new Error("A file of rows was changed before its transaction was sent");
  const rows =
    "rows" in write ? await withPayload(write.rows, table, inOneMessage, mayHaveNewColumns) : undefined;
  const kind = { case: write.kind, value: { ...ownFields(write), rows } };
  return create(StepSchema, { kind } as MessageInitShape<typeof StepSchema>);
}
