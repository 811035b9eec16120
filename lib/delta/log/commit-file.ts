import { setImmediate } from "node:timers/promises";
import type { CommitSummary } from "../../table/change.ts";
import { parseCommitRecord } from "../../table/commit-record.ts";
import { type Action, type CommitInfo, formatAction, parseAction, parseActions } from "./actions.ts";
import { splitAtLines } from "./lines.ts";

/** Enough of a commit's start to tell it from another of the same version: times and ids come early. */
export const HEAD_BYTES = 1024;

/** One version's JSON file. */
export interface CommitFile {
  readonly version: bigint;
  readonly actions: readonly Action[];
  readonly head: string;
  readonly timestampMs: number;
}

export function headOf(bytes: Uint8Array): string {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("latin1", 0, HEAD_BYTES);
}

export function encodeActions(actions: readonly Action[]): Buffer {
  return Buffer.from(`${actions.map(formatAction).join("\n")}\n`);
}

function commitInfoOf(actions: readonly Action[]): CommitInfo {
  return actions.find((action) => action.commitInfo)?.commitInfo ?? {};
}

/** The in-commit timestamp, or else the time that the writer noted. */
export function statedTimeMs(actions: readonly Action[]): number | undefined {
  const { inCommitTimestamp, timestamp } = commitInfoOf(actions);
  return [inCommitTimestamp, timestamp].find((time) => typeof time === "number");
}

/** The actions that `summarize` needs. Where no file is removed, adds are only counted. */
export async function skim(
  bytes: Uint8Array,
  source: string,
): Promise<{ actions: Action[]; moreAdds: number }> {
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  const [first = buffer, ...rest] = splitAtLines(buffer);
  const actions = parseActions(first, source);
  const mayCount = rest.length > 0 && !buffer.includes('"remove"');
  let moreAdds = 0;
  for (const block of rest) {
    for (const line of block.toString().split("\n")) {
      if (mayCount && line.startsWith('{"add":')) moreAdds++;
      else if (line.trim() !== "") actions.push(pathOnly(parseAction(line, source)));
    }
    await setImmediate();
  }
  return { actions, moreAdds };
}

function pathOnly(action: Action): Action {
  const { add, remove } = action;
  return add
    ? ({ add: { path: add.path } } as Action)
    : remove
      ? ({ remove: { path: remove.path } } as Action)
      : action;
}

/** A file that only gets another vector counts as neither added nor removed. */
export function summarize({ version, actions, timestampMs }: CommitFile): CommitSummary {
  const { operation, operationParameters, engineInfo, isBlindAppend, lakegate } = commitInfoOf(actions);
  const target = String((operationParameters as { version?: unknown } | null | undefined)?.version);
  const added = new Set(actions.flatMap(({ add }) => add?.path ?? []));
  const removed = actions.flatMap(({ remove }) => remove?.path ?? []);
  const kept = removed.filter((path) => added.has(path)).length;
  return {
    version,
    timestampMs,
    operation: typeof operation === "string" ? operation : "",
    engine: typeof engineInfo === "string" ? engineInfo : undefined,
    blindAppend: isBlindAppend === true && removed.length === 0,
    filesAdded: added.size - kept,
    filesRemoved: removed.length - kept,
    ...(operation === "RESTORE" &&
      !lakegate && { restored: { version: /^\d+$/.test(target) ? BigInt(target) : undefined } }),
    record: parseCommitRecord(lakegate),
  };
}
