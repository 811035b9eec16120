import { writeFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { create, fromJsonString } from "@bufbuild/protobuf";
import { parse, stringify } from "lossless-json";
import { z } from "zod";
import { RowsSchema, type TransactRequest, TransactRequestSchema } from "../../clients/typescript/index.ts";
import { filePayload, inOneMessage } from "../../clients/typescript/payload.ts";
import { type Client, getTable } from "../client.ts";
import { type RowsStatement, useOf } from "../write.ts";
import { type InputFile, openInput } from "./file.ts";
import type { InputOptions } from "./options.ts";
import { readRequest } from "./request.ts";
import { rowsForTable } from "./rows.ts";

/** The forms of `rows` that only a file of the command line has. */
const localRows = z.union([z.array(z.unknown()), z.strictObject({ file: z.string() })]);

type LocalRows = z.infer<typeof localRows>;

interface Json {
  readonly tables?: { readonly steps?: Record<string, { rows?: unknown } | null>[] }[];
}

/** Reads a `TransactRequest` whose rows may be objects, or local files. */
export async function readTransaction(
  client: Client,
  argument: string,
  options: InputOptions,
): Promise<TransactRequest> {
  const { request, local } = await readRequest(
    client.run,
    argument,
    options,
    "transaction",
    parseTransaction,
  );
  const steps = request.tables.flatMap(({ table, steps }) => steps.map(({ kind }) => ({ table, kind })));
  const evolving = new Set<string>();
  for (const [index, { table, kind }] of steps.entries()) {
    const rows = local[index];
    if (kind.case !== "append" && kind.case !== "overwrite" && kind.case !== "merge") continue;
    if ("evolveSchema" in kind.value && kind.value.evolveSchema) evolving.add(table);
    if (!rows) continue;
    const input = Array.isArray(rows)
      ? await asFile(client, rows, `the rows of step ${index + 1}`)
      : await openInput(client.run, resolve(dirname(argument), rows.file), options);
    const use = useOf({ ...kind.value, kind: kind.case } as RowsStatement);
    const path = await rowsForTable(client.run, input, await getTable(client, table), {
      ...use,
      allowsExtra: use.allowsExtra || evolving.has(table),
      // An empty list was written on purpose, unlike an empty file.
      replacesRows: use.replacesRows && !Array.isArray(rows),
    });
    kind.value.rows = create(RowsSchema, await inOneMessage(await filePayload(path)));
  }
  return request;
}

/** `local` has an entry for each step. */
function parseTransaction(text: string): { request: TransactRequest; local: (LocalRows | undefined)[] } {
  // Numbers keep their digits.
  const json = parse(text) as Json;
  const steps = [json.tables ?? []].flat().flatMap(({ steps }) => steps ?? []);
  const local = steps.map((step) => {
    const [statement] = Object.values(step);
    const rows = localRows.safeParse(statement?.rows).data;
    if (statement && rows) statement.rows = {};
    return rows;
  });
  return { request: fromJsonString(TransactRequestSchema, stringify(json) ?? ""), local };
}

async function asFile({ run }: Client, rows: readonly unknown[], name: string): Promise<InputFile> {
  const path = await run.scratchPath();
  await writeFile(path, rows.map((row) => `${stringify(row)}\n`).join(""));
  return { name, path, options: {}, format: "jsonl" };
}
