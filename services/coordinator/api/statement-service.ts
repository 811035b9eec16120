import { LakegateError } from "../../../lib/errors.ts";
import type {
  AppendRequest,
  MergeRequest,
  OverwriteRequest,
  StatementService,
  UploadRequest,
} from "../../../lib/gen/lakegate/v1/statement_pb.ts";
import { digestOf } from "../commit/digest.ts";
import { type RawRows, rawRows } from "../commit/input.ts";
import type { Call } from "../context.ts";
import { planMerge } from "../statements/merge.ts";
import type { Planner } from "../statements/plan.ts";
import { planAppend, planDelete, planOverwrite, planUpdate } from "../statements/planners.ts";
import { runStatement, type Statement } from "../statements/run.ts";
import type { OpenTable } from "../tables/open-table.ts";
import type { OpenTables, TableName } from "../tables/open-tables.ts";
import type { Handlers } from "./handlers.ts";
import { toResponse, type WriteResponse } from "./replies.ts";
import { withUpload } from "./upload.ts";

type WithRows =
  | { case: "append"; value: AppendRequest }
  | { case: "overwrite"; value: OverwriteRequest }
  | { case: "merge"; value: MergeRequest };

function plannerFor(statement: WithRows, raw: RawRows): Planner {
  if (statement.case === "append") return planAppend(raw);
  return statement.case === "merge" ? planMerge(statement.value, raw) : planOverwrite(statement.value, raw);
}

export function statementService(tables: OpenTables): Handlers<typeof StatementService> {
  const run = (
    request: Statement["request"] & TableName,
    operation: string,
    call: Call,
    planner: (table: OpenTable) => Planner,
  ): Promise<WriteResponse> =>
    tables.use(request, async (table) => {
      const statement = { request, operation, planner: planner(table), digest: () => digestOf(request) };
      return toResponse(await runStatement(table, statement, call));
    });
  const runWithRows = (statement: WithRows, call: Call): Promise<WriteResponse> =>
    run(statement.value, statement.case, call, (table) =>
      plannerFor(statement, rawRows(table.location, statement.value.rows)),
    );

  return {
    append: (value, call) => runWithRows({ case: "append", value }, call),
    overwrite: (value, call) => runWithRows({ case: "overwrite", value }, call),
    merge: (value, call) => runWithRows({ case: "merge", value }, call),
    delete: (request, call) => run(request, "delete", call, () => planDelete(request)),
    update: (request, call) => run(request, "update", call, () => planUpdate(request)),
    async upload(requests, call) {
      const messages = requests[Symbol.asyncIterator]();
      const first: UploadRequest["part"] | undefined = (await messages.next()).value?.part;
      if (first?.case === undefined || first.case === "chunk") {
        throw new LakegateError("BAD_REQUEST", "an upload starts with its statement");
      }
      const request = first.value;
      return tables.use(request, (table) =>
        withUpload(
          table.context,
          rawRows(table.location, request.rows),
          chunksOf(messages),
          async ({ raw, hash }) => {
            const digest = (): string => digestOf(request, hash);
            const statement = { request, operation: first.case, planner: plannerFor(first, raw), digest };
            return toResponse(await runStatement(table, statement, call));
          },
        ),
      );
    },
  };
}

async function* chunksOf(messages: AsyncIterator<UploadRequest>): AsyncIterable<Uint8Array> {
  for await (const { part } of { [Symbol.asyncIterator]: () => messages }) {
    if (part.case !== "chunk") throw new LakegateError("BAD_REQUEST", "an upload has only one statement");
    yield part.value;
  }
}
