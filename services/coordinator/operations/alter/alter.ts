import { LakegateError } from "../../../../lib/errors.ts";
import { isNull, not, or } from "../../../../lib/expression/build.ts";
import { parsePredicate } from "../../../../lib/expression/parse.ts";
import type { AlterTableRequest } from "../../../../lib/gen/lakegate/v1/alter_pb.ts";
import type { Alteration } from "../../../../lib/table/alteration.ts";
import { referenceTo } from "../../../../lib/table/file.ts";
import { taskRunsOf } from "../../../../lib/table/file-runs.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Read } from "../../../../lib/tasks/rows.ts";
import type { Call } from "../../engine/context.ts";
import { readSnapshot, serveWrite } from "../../engine/requests.ts";
import { run } from "../../engine/run.ts";
import type { Job } from "../../engine/table.ts";
import { assertAllowed, definitionConflict } from "../../rules/definition.ts";
import { predicateRead } from "../../rules/tiers.ts";
import { type Transaction, transactionOn } from "../../rules/transaction.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { digestOf } from "../digest.ts";
import { alteredSafely } from "../writers/protection.ts";
import { parseAlterations } from "./alterations.ts";

const BYTES_PER_CHECK = 256 * 2 ** 20;

/** Gives the snapshot that the alterations made, or the newest if the request had already committed. */
export async function alterTable(
  table: OpenTable,
  request: AlterTableRequest,
  call: Call,
): Promise<Snapshot> {
  const { version, replayed } = await serveWrite(table, request, call, {
    operation: "alter",
    digest: () => digestOf(request),
    async run(job, member) {
      const expected = await readSnapshot(job, request.readVersion);
      const plan = async (inner: Job, base: Snapshot): Promise<Transaction> => {
        assertAllowed(upgraded(table, base, request), false);
        const changed = expected && definitionConflict(expected, base);
        if (changed) throw changed;
        const alterations = parseAlterations(request.alterations, base.layout.fields);
        // Reading the rows that break a new constraint makes it conflict with any that arrive meanwhile.
        const reads = violationsOf(base, alterations);
        for (const read of reads) await assertNoRow(inner, base, read);
        await alteredSafely(inner, base, alterations, "altering the table");
        return transactionOn(base, {
          reads,
          label: "alter",
          updates: [{ kind: "alter", alterations }],
          members: [member],
        });
      };
      return run(job, { plan });
    },
  });
  return table.snapshotAt(replayed ? undefined : version);
}

/** A table that is read-only for its format version takes the request that raises that. */
function upgraded({ log }: OpenTable, base: Snapshot, { alterations }: AlterTableRequest): Snapshot {
  const upgrades = alterations.filter(
    ({ kind }) => kind.case === "setProperty" && kind.value.key === "format-version",
  );
  return upgrades.length > 0 ? log.altered(base, parseAlterations(upgrades, base.layout.fields)) : base;
}

/** For each new constraint, the rows for which it is false or NULL. */
function violationsOf({ layout }: Snapshot, alterations: readonly Alteration[]): Read[] {
  return alterations.flatMap((alteration) => {
    if (alteration.kind !== "constraint" || alteration.sql === null) return [];
    const condition = parsePredicate(alteration.sql, { target: layout.fields, dialect: "spark" });
    return predicateRead(
      `the constraint ${alteration.name} (${alteration.sql})`,
      or([not(condition), isNull(condition)]),
    );
  });
}

async function assertNoRow({ table, signal }: Job, base: Snapshot, { label, cover }: Read): Promise<void> {
  const selected = await base.files.selectInTurns(cover, table.context.environment, signal);
  for (const files of taskRunsOf(selected, BYTES_PER_CHECK)) {
    const input = { layout: base.layout, files: files.map(referenceTo), where: cover };
    const row = await table.context.tasks.run("findRow", input, signal);
    if (row !== undefined)
      throw new LakegateError("CONSTRAINT_VIOLATED", `${label} fails for the row ${row}`);
  }
}
