import { type Command, Option } from "commander";
import { MergeCase, type MergeClause } from "../../clients/typescript/index.ts";
import { getTable, withClient } from "../client.ts";
import { openInput } from "../input/file.ts";
import { addInputOptions, type InputOptions } from "../input/options.ts";
import { rowsForTable } from "../input/rows.ts";
import { collectList, examples, whereOption } from "../options.ts";
import {
  type RowsStatement,
  showStatement,
  type WriteOptions,
  write,
  writeCommand,
  writeRows,
} from "../write.ts";
import { collectAssignments, collectClause } from "./merge-clause.ts";

type RowsOptions = WriteOptions & InputOptions & { readonly evolveSchema?: boolean };

export function registerStatements(program: Command): void {
  registerAppend(program);
  registerOverwrite(program);
  registerDelete(program);
  registerUpdate(program);
  registerMerge(program);
}

function registerAppend(program: Command): void {
  rowsCommand(program, "append", "add the rows of a file")
    .addOption(evolveOption())
    .addHelpText(
      "after",
      examples("append shop.orders orders.parquet", "append shop.orders - --request-id load-7 < orders.csv"),
    )
    .action((table: string, file: string, options: RowsOptions) =>
      sendFile(table, file, options, { kind: "append", evolveSchema: options.evolveSchema }),
    );
}

function registerOverwrite(program: Command): void {
  rowsCommand(program, "overwrite", "replace all rows, or some, by those of a file")
    .addOption(whereOption("replace only the matching rows; every new row must match too"))
    .addOption(
      new Option("--dynamic-partitions", "replace only the partitions of the new rows").conflicts("where"),
    )
    .addHelpText(
      "after",
      examples(
        "overwrite shop.orders orders.csv",
        `overwrite shop.orders march.csv --where "day >= DATE '2026-03-01'"`,
      ),
    )
    .action(
      (
        table: string,
        file: string,
        options: RowsOptions & { where?: string; dynamicPartitions?: boolean },
      ) => {
        const { where, dynamicPartitions } = options;
        return sendFile(table, file, options, { kind: "overwrite", where, dynamicPartitions });
      },
    );
}

function registerDelete(program: Command): void {
  writeCommand(program, "delete <table>", "delete the matching rows")
    .addOption(whereOption("which rows; `true` for all").makeOptionMandatory())
    .addHelpText(
      "after",
      examples(
        `delete shop.orders --where "id IN (3, 9)"`,
        `delete shop.orders --where "id = 5" --read-version 12`,
      ),
    )
    .action((table: string, options: WriteOptions & { where: string }) =>
      withClient(options, async (client) => {
        const reply = await write(client, await getTable(client, table), options, (shared) =>
          client.statements.delete({ ...shared, where: options.where }, client.limits),
        );
        await showStatement(client, reply);
      }),
    );
}

function registerUpdate(program: Command): void {
  writeCommand(program, "update <table>", "change the matching rows")
    .requiredOption("--set <column=sql>", "a new value, from the old row (repeatable)", collectAssignments)
    .addOption(whereOption("which rows; `true` for all").makeOptionMandatory())
    .addHelpText(
      "after",
      examples(`update shop.orders --set "status='paid'" --set "total=total+1" --where "id = 5"`),
    )
    .action((table: string, options: WriteOptions & { where: string; set: Record<string, string> }) =>
      withClient(options, async (client) => {
        const reply = await write(client, await getTable(client, table), options, (shared) =>
          client.statements.update({ ...shared, where: options.where, set: options.set }, client.limits),
        );
        await showStatement(client, reply);
      }),
    );
}

function registerMerge(program: Command): void {
  rowsCommand(program, "merge", "update, delete and insert rows by key, from a file")
    .requiredOption("--on <column>", "a key column (repeatable)", collectList)
    .option("--when <clause>", "what to do with a row (repeatable, in order; default: upsert)", collectClause)
    .addOption(evolveOption())
    .addHelpText(
      "after",
      examples(
        "merge shop.orders changes.csv --on id",
        [
          "merge shop.stock moves.csv --on sku",
          `--when "matched and source.op = 'd' then delete"`,
          `--when "matched then update set qty = target.qty + source.qty"`,
          `--when "not matched then insert"`,
        ].join(" \\\n    "),
        `merge shop.orders all.csv --on id --when "not matched by source then delete"`,
      ),
    )
    .action((table: string, file: string, options: RowsOptions & { on: string[]; when?: MergeClause[] }) =>
      sendFile(table, file, options, {
        kind: "merge",
        on: options.on,
        clauses: options.when ?? [],
        evolveSchema: options.evolveSchema ?? false,
      }),
    );
}

function evolveOption(): Option {
  return new Option("--evolve-schema", "first add the file's new columns to the table").conflicts(
    "ignoreExtraColumns",
  );
}

function rowsCommand(program: Command, name: string, description: string): Command {
  return addInputOptions(writeCommand(program, name, description))
    .argument("<table>", "namespace.table")
    .argument("<file>", "Parquet, Arrow, CSV or JSON Lines; - is standard input");
}

function sendFile(name: string, file: string, options: RowsOptions, statement: RowsStatement): Promise<void> {
  return withClient(options, async (client) => {
    const input = await openInput(client.run, file, options);
    const table = await getTable(client, name);
    const clauses = statement.kind === "merge" ? statement.clauses : [];
    const rows = await rowsForTable(client.run, input, table, {
      // Only a clause can use a column that the table lacks and is not to get. Anywhere else, one is a mistake.
      allowsExtra: options.evolveSchema || clauses.length > 0,
      replacesRows:
        (statement.kind === "overwrite" && !statement.dynamicPartitions) ||
        clauses.some(({ when }) => when === MergeCase.NOT_MATCHED_BY_SOURCE),
    });
    await showStatement(client, await writeRows(client, table, options, statement, rows));
  });
}
