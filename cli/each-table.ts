import { toJson } from "@bufbuild/protobuf";
import { LakegateRpcError } from "../clients/typescript/index.ts";
import { LakegateError } from "../lib/errors.ts";
import { matches } from "../lib/pattern.ts";
import { type Client, type ClientOptions, withClient } from "./client.ts";
import { HintedError, reportFailure } from "./failure.ts";
import { printLines } from "./output/terminal.ts";

/**
 * Does `work` on a table, or on each that a pattern with `*` matches, in the order of their names. Each result then
 * names its table, and a table that fails does not stop the others.
 */
export function withEachTable(
  pattern: string,
  options: ClientOptions,
  work: (client: Client, table: string) => Promise<void>,
): Promise<void> {
  return withClient(options, async (client) => {
    if (!pattern.includes("*")) return work(client, pattern);
    for (const table of await tablesMatching(client, pattern)) {
      const show: Client["show"] = (schema, reply, lines) => {
        client.run.progress.stop();
        const fields = toJson(schema, reply, { alwaysEmitImplicit: true }) as object;
        return printLines(
          options.json ? [JSON.stringify({ table, ...fields })] : lines.map((line) => `${table}: ${line}`),
        );
      };
      await work({ ...client, show }, table).catch((error: unknown) => {
        // The server's own refusals have a reason.
        const isOfTable = error instanceof LakegateRpcError && error.reason !== "UNAVAILABLE";
        if (!isOfTable || client.run.signal.aborted) throw error;
        client.run.progress.stop();
        process.exitCode = reportFailure(
          new HintedError(error, `The table is ${table}.`, { table }),
          options,
        );
      });
    }
  });
}

async function tablesMatching(client: Client, pattern: string): Promise<string[]> {
  const names: string[] = [];
  let pageToken = "";
  do {
    const page = await client.tables.listTables({ pageToken }, client.limits);
    names.push(...page.tables.map(({ name }) => name).filter((name) => matches(pattern, name)));
    pageToken = page.nextPageToken;
  } while (pageToken !== "");
  if (names.length > 0) return names;
  const none = new LakegateError("TABLE_NOT_FOUND", `no table matches ${pattern}`);
  throw new HintedError(none, "`lakegate tables` lists the tables.");
}
