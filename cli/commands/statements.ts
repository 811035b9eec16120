import { type Command, Option } from "commander";
import type { MergeClause } from "../../clients/typescript/index.ts";
import { getTable, withClient } from "../client.ts";
import { UsageError } from "../failure.ts";
import { openInput } from "../input/file.ts";
import { addFromTableOptions, type FromTableOptions, sourceOf } from "../input/from-table.ts";
import { addInputOptions, type InputOptions } from "../input/options.ts";
import { rowsForTable } from "../input/rows.ts";
import { collectList, examples, whereOption } from "../options.ts";
import {
  type RowsStatement,
  showStatement,
  useOf,
  type WriteOptions,
  write,
  writeCommand,
  writeRows,
} from "../write.ts";
import { collectAssignments, collectClause } from "./merge-clause.ts";

type RowsOptions = WriteOptions & InputOptions & FromTableOptions & { readonly evolveSchema?: boolean };
type MergeOptions = RowsOptions & {
  on?: string[];
  nullSafeKeys?: boolean;
  onCondition?: string;
  when?: MergeClause[];
};

export function registerStatements(program: Command): void {
  registerAppend(program);
  registerOverwrite(program);
  registerDelete(program);
  registerUpdate(program);
  registerMerge(program);
}

function registerAppend(program: Command): void {
  rowsCommand(program, "append", "add the rows of a file or a table")
    .addOption(evolveOption())
    .addHelpText(
      "after",
      examples(
        "append shop.orders orders.parquet",
        "append shop.orders - --request-id load-7 < orders.csv",
        `append shop.archive --from-table shop.orders --from-where "status = 'sent'"`,
      ),
    )
    .action((table: string, file: string | undefined, options: RowsOptions) =>
      sendRows(table, file, options, { kind: "append", evolveSchema: options.evolveSchema }),
    );
}

function registerOverwrite(program: Command): void {
  rowsCommand(program, "overwrite", "replace all rows, or some, by those of a file or a table")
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
        file: string | undefined,
        options: RowsOptions & { where?: string; dynamicPartitions?: boolean },
      ) => {
        const { where, dynamicPartitions } = options;
        return sendRows(table, file, options, { kind: "overwrite", where, dynamicPartitions });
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
  rowsCommand(program, "merge", "update, delete and insert rows by key, from a file or a table")
    .option("--on <column>", "a key column (repeatable)", collectList)
    .option("--null-safe-keys", "in the columns of --on, NULL matches NULL")
    .addOption(whereOption("what two rows must meet to match, beside or instead of --on", "--on-condition"))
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
        `merge shop.customers --from-table raw.customers --on id --on-condition "target.is_current"`,
        `merge shop.orders all.csv --on id --when "not matched by source then delete"`,
      ),
    )
    .action((table: string, file: string | undefined, options: MergeOptions) => {
      const { on = [], nullSafeKeys = false, onCondition } = options;
      if (on.length === 0 && onCondition === undefined)
        throw new UsageError("give --on, or --on-condition, or both");
      return sendRows(table, file, options, {
        kind: "merge",
        on,
        nullSafeKeys,
        onCondition,
        clauses: options.when ?? [],
        evolveSchema: options.evolveSchema ?? false,
      });
    });
}

function evolveOption(): Option {
  return new Option("--evolve-schema", "first add the rows' new columns to the table").conflicts(
    "ignoreExtraColumns",
  );
}

function rowsCommand(program: Command, name: string, description: string): Command {
  return addInputOptions(addFromTableOptions(writeCommand(program, name, description)))
    .argument("<table>", "namespace.table")
    .argument("[file]", "Parquet, Arrow, CSV or JSON Lines; - is standard input");
}

function sendRows(
  name: string,
  file: string | undefined,
  options: RowsOptions,
  statement: RowsStatement,
): Promise<void> {
  const source = sourceOf(file, options);
  return withClient(options, async (client) => {
    if (typeof source !== "string") {
      const table = await getTable(client, name);
      return showStatement(client, await writeRows(client, table, options, statement, source));
    }
    const input = await openInput(client.run, source, options);
    const table = await getTable(client, name);
    const rows = await rowsForTable(client.run, input, table, useOf(statement));
    await showStatement(client, await writeRows(client, table, options, statement, rows));
  });
}
