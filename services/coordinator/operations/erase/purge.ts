import pLimit from "p-limit";
import { allFinished, runsOf } from "../../../../lib/collections.ts";
import { TRUE } from "../../../../lib/expression/build.ts";
import { Isolation } from "../../../../lib/gen/lakegate/v1/common_pb.ts";
import { type CommitMember, ERASE } from "../../../../lib/table/commit-record.ts";
import type { DataFile } from "../../../../lib/table/file.ts";
import type { Call } from "../../engine/context.ts";
import { compact } from "../../engine/materialize.ts";
import { announcement, type Operation, type Outcome } from "../../engine/operation.ts";
import { serveWrite } from "../../engine/requests.ts";
import { run } from "../../engine/run.ts";
import { NO_FRAGMENTS, transactionOn, type Update } from "../../rules/transaction.ts";
import { pathsOf } from "../../rules/updates.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import type { Catalog } from "../catalog.ts";
import { sourceTablesOf } from "../source-tables.ts";
import { planDelete } from "../statements/planners.ts";
import { runStatement } from "../statements/statement.ts";

// What an erasure commits. None of it has a request id, since a repeat finds what is left to do.

const UNNAMED = { requestId: "", writer: "" };
const REWRITES_IN_FLIGHT = 4;
const FILES_PER_REWRITE = 100;

/** Takes the rows out of the newest version, and with them the files that `isFound`. Gives how many rows were live. */
export async function purge(
  catalog: Catalog,
  table: OpenTable,
  where: string,
  isFound: (path: string) => boolean,
  call: Call,
): Promise<number> {
  const { rowsDeleted } = await runStatement(table, { ...UNNAMED, isolation: Isolation.UNSPECIFIED }, call, {
    operation: ERASE,
    planner: planDelete({ where }),
    sources: sourceTablesOf(catalog.tables),
    digest: () => "",
  });
  const { files, layout } = await table.sequencer.newest();
  const found = await files.listInTurns(TRUE, table.context.environment, call.signal, (file) =>
    pathsOf(file).some(isFound),
  );
  const shareOf = ({ sizeBytes }: DataFile): number =>
    Math.max(1 / FILES_PER_REWRITE, sizeBytes / layout.targetFileSizeBytes);
  const inTurn = pLimit(REWRITES_IN_FLIGHT);
  await allFinished(
    Array.from(runsOf(found, 1, shareOf), (some) =>
      inTurn(() => commit(table, call, (member) => rewriting(some, member))),
    ),
  );
  await mark(table, call, [{ kind: "scrub" }]);
  return rowsDeleted;
}

/** A version that changes no row. */
export function mark(
  table: OpenTable,
  call: Call,
  updates: readonly Update[],
  facts: Partial<CommitMember> = {},
): Promise<Outcome> {
  return commit(table, call, (member) =>
    announcement({ label: "vacuum", updates, members: [{ ...member, ...facts }] }),
  );
}

function commit(
  table: OpenTable,
  call: Call,
  operationOf: (member: CommitMember) => Operation,
): Promise<Outcome> {
  return serveWrite(table, UNNAMED, call, {
    operation: ERASE,
    run: (job, member) => run(job, operationOf(member)),
  });
}

/** Whoever replaces one of the files meanwhile leaves out its deleted rows too. */
function rewriting(files: readonly DataFile[], member: CommitMember): Operation {
  const paths = new Set(files.map(({ path }) => path));
  return {
    scope: async () => ({ paths, reads: [] }),
    async plan(job, base) {
      const removed = [...paths].flatMap((path) => base.files.get(path) ?? []);
      if (removed.length === 0) return undefined;
      const { added } = (await compact(job, base.layout, removed)).edits;
      return transactionOn(base, {
        label: "compact",
        fragments: { ...NO_FRAGMENTS, added, removed },
        members: [member],
      });
    },
  };
}
