import { type Command, Option } from "commander";
import type { TableRows } from "../../clients/typescript/index.ts";
import { UsageError } from "../failure.ts";
import { collectList, parseVersion, whereOption } from "../options.ts";
import { TEXT_OPTIONS } from "./options.ts";

export interface FromTableOptions {
  readonly fromTable?: string;
  readonly fromVersion?: bigint;
  readonly fromWhere?: string;
  readonly fromColumns?: string[];
}

export function addFromTableOptions(command: Command): Command {
  const ofFiles = ["inputFormat", ...TEXT_OPTIONS.map((option) => option.attributeName())];
  const options = [
    new Option("--from-table <table>", "instead of a file: rows that the server reads").conflicts(ofFiles),
    new Option("--from-version <n>", "its version (default: the newest)").argParser(parseVersion),
    whereOption("which of its rows", "--from-where"),
    new Option("--from-columns <list>", "as in a SELECT: id, name AS customer, *").argParser(collectList),
  ];
  for (const option of options) command.addOption(option.helpGroup("Rows from a table:"));
  return command;
}

/** The file's name, or the table's rows. */
export function sourceOf(file: string | undefined, options: FromTableOptions): string | TableRows {
  const { fromTable, fromVersion: version, fromWhere: where, fromColumns: columns } = options;
  if (fromTable !== undefined) {
    if (file !== undefined) throw new UsageError("give a file or --from-table, not both");
    return { fromTable, version, where, columns };
  }
  if ([version, where, columns].some((each) => each !== undefined))
    throw new UsageError("--from-version, --from-where and --from-columns go with --from-table");
  if (file === undefined) throw new UsageError("give a file, or --from-table");
  return file;
}
