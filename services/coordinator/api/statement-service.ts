import { LakegateError } from "../../../lib/errors.ts";
import type { StatementService, UploadRequest } from "../../../lib/gen/lakegate/v1/statement_pb.ts";
import type { Call, Context } from "../engine/context.ts";
import { digestOf } from "../operations/digest.ts";
import { rawRows, type Upload } from "../operations/input.ts";
import { sourceTablesOf } from "../operations/source-tables.ts";
import { type AnyStatement, runStatement, workOf } from "../operations/statements/statement.ts";
import type { OpenTables } from "../tables/open-tables.ts";
import type { Handlers } from "./handlers.ts";
import { toResponse } from "./replies.ts";
import { chunksOf, withUpload } from "./upload.ts";

export function statementService(tables: OpenTables, context: Context): Handlers<typeof StatementService> {
  const run = (statement: AnyStatement, call: Call, upload?: Upload) => {
    const { case: operation, value: request } = statement;
    const sources = sourceTablesOf(tables);
    return tables.follow(
      request,
      request.readVersion === undefined && !("files" in request && request.files),
      async (table) => {
        const work = workOf(
          statement,
          () => upload?.raw ?? rawRows(table.location, "rows" in request ? request.rows : undefined, sources),
        );
        const digest = (): string => digestOf(request, upload?.hash);
        return toResponse(await runStatement(table, request, call, { ...work, operation, digest, sources }));
      },
    );
  };

  return {
    append: (value, call) => run({ case: "append", value }, call),
    overwrite: (value, call) => run({ case: "overwrite", value }, call),
    merge: (value, call) => run({ case: "merge", value }, call),
    delete: (value, call) => run({ case: "delete", value }, call),
    update: (value, call) => run({ case: "update", value }, call),
    async upload(requests, call) {
      const messages = requests[Symbol.asyncIterator]();
      const first: UploadRequest["part"] | undefined = (await messages.next()).value?.part;
      if (first?.case === undefined || first.case === "chunk") {
        throw new LakegateError("BAD_REQUEST", "an upload starts with its statement");
      }
      // The table is looked up first, so that a wrong name is refused before the bytes are sent.
      const start = await tables.use(first.value, async (table) =>
        rawRows(table.location, first.value.rows, sourceTablesOf(tables)),
      );
      return withUpload(context, start, chunksOf(messages), (upload) => run(first, call, upload));
    },
  };
}
