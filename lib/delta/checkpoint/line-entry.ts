import { type Add, parseAction, type StringMap } from "../log/actions.ts";
import type { FileEntry, Summary } from "../snapshot/file.ts";
import { pathFromUri } from "../snapshot/paths.ts";

/** How the checkpoint reader starts an add, up to the count of rows that usually leads its statistics. */
const HEAD =
  /^\{"add":\{"path":"([^"\\]*)","partitionValues":(\{[^{}]*\}),"size":(\d{1,15}),"modificationTime":\d+,"dataChange":false,"stats":"\{\\"numRecords\\": ?(\d{1,15})[,}]/;
/** The names of the members that a summary lacks. */
const BEYOND_SUMMARY = /deletionVector|baseRowId|CommitVersion/;
const UNPARTITIONED: StringMap = {};

/** An entry whose line is parsed only when more than its summary is asked for. */
class LineEntry implements FileEntry {
  readonly path: string;
  readonly summary: Summary;
  readonly #table: string;
  readonly #line: string;
  #add: Add | undefined;

  constructor(table: string, line: string, path: string, summary: Summary) {
    this.path = path;
    this.summary = summary;
    this.#table = table;
    this.#line = line;
  }

  get add(): Add {
    this.#add ??= addOf(this.#table, this.#line);
    return this.#add;
  }
}

/** `line` is an add as `CheckpointReader.readLines` gives it. */
export function entryOfLine(table: string, line: string): FileEntry {
  const head = HEAD.exec(line);
  // Within a string every quote is escaped, so this finds any member after the statistics. Most lines have none.
  if (!head || (line.includes(',"', head[0].length) && BEYOND_SUMMARY.test(line)))
    return parsedEntry(table, line);
  const partition = head[2] as string;
  return new LineEntry(table, line, pathFromUri(table, head[1] as string), {
    partitionValues: partition === "{}" ? UNPARTITIONED : JSON.parse(partition),
    size: Number(head[3]),
    rowCount: Number(head[4]),
  });
}

function parsedEntry(table: string, line: string): FileEntry {
  const add = addOf(table, line);
  return { path: pathFromUri(table, add.path), add };
}

function addOf(table: string, line: string): Add {
  return parseAction(line, table).add as Add;
}
