import { fromJsonString } from "@bufbuild/protobuf";
import type { Command } from "commander";
import {
  type CommitRequest,
  CommitRequestSchema,
  type CommitResponse,
  CommitResponseSchema,
  CommitState,
  type GetCommitStatusResponse,
  GetCommitStatusResponseSchema,
} from "../../clients/typescript/index.ts";
import { type Client, type ClientOptions, clientCommand, getTable, withClient } from "../client.ts";
import { encodingOption, type InputOptions } from "../input/options.ts";
import { readRequest } from "../input/request.ts";
import { examples, parseInstant } from "../options.ts";
import { describeCommit, type WriteOptions, write, writeCommand } from "../write.ts";

const REQUEST_EXAMPLE = `
A request is a CommitRequest in proto3 JSON. Options override its fields.
  { "table": "shop.orders", "readVersion": "12", "readSet": { "predicates": ["id = 5"] },
    "fragments": [{ "rewriteFile": { "path": "old.parquet", "replacements": [{ "path": "new.parquet" }] } }] }`;

export function registerCommit(program: Command): void {
  writeCommand(program, "commit", "commit files that a job wrote into the table's folder")
    .argument("[file]", "the request; - is standard input", "-")
    .addOption(encodingOption())
    .addHelpText("after", REQUEST_EXAMPLE)
    .addHelpText("after", examples("commit request.json", "commit --request-id job-7 < request.json"))
    .action((file: string, options: WriteOptions & InputOptions) =>
      withClient(options, (client) => commit(client, file, options)),
    );

  clientCommand(program, "status <table> <request-id>", "tell whether a write committed")
    .option(
      "--first-sent-at <time>",
      "when it was sent, so that a forgotten id is told from an unused one",
      parseInstant,
    )
    .addHelpText("after", examples("status shop.orders job-7"))
    .action((table: string, requestId: string, options: ClientOptions & Pick<CommitRequest, "firstSentAt">) =>
      withClient(options, async (client) => {
        const request = { table, requestId, firstSentAt: options.firstSentAt };
        const reply = await client.commits.getCommitStatus(request, client.limits);
        await client.show(GetCommitStatusResponseSchema, reply, [describeStatus(reply)]);
      }),
    );
}

async function commit(client: Client, file: string, options: WriteOptions & InputOptions): Promise<void> {
  const request = await readRequest(client.run, file, options, "commit request", (json) =>
    fromJsonString(CommitRequestSchema, json),
  );
  const table = await getTable(client, request.table);
  const reply = await write(client, table, { requestId: request.requestId, ...options }, (shared) =>
    client.commits.commit(
      {
        ...request,
        requestId: shared.requestId,
        tableId: request.tableId || shared.tableId,
        firstSentAt: request.firstSentAt ?? shared.firstSentAt,
        readVersion: shared.readVersion ?? request.readVersion,
        isolation: shared.isolation ?? request.isolation,
        writer: shared.writer ?? request.writer,
      },
      client.limits,
    ),
  );
  await client.show(CommitResponseSchema, reply, describeReply(reply));
}

function describeReply(reply: CommitResponse): string[] {
  return [
    `${describeCommit(reply)}${reply.rebased ? ", rebased over newer commits" : ""}.`,
    ...reply.unusedFiles.map((path) => `Not used: ${path}`),
  ];
}

function describeStatus({ state, version, reason }: GetCommitStatusResponse): string {
  switch (state) {
    case CommitState.COMMITTED:
      return `Committed as version ${version}.`;
    case CommitState.NOT_COMMITTED:
      return "Not committed, as far back as the server remembers request ids. Sending it again with the same id is safe.";
    case CommitState.LOST:
      return `Lost: another engine overwrote version ${version}, and committing it again met ${reason}. Read again and redo the work.`;
    case CommitState.PENDING:
      return "Pending: the server is still working on it.";
    default:
      return "Unknown: the server cannot tell. Look at the table's history.";
  }
}
