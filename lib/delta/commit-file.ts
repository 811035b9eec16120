import type { CommitSummary } from "../table/change.ts";
import { parseCommitRecord } from "../table/commit-record.ts";
import { type Action, type CommitInfo, formatAction } from "./actions.ts";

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

export function encodeActions(actions: readonly Action[]): Uint8Array {
  return Buffer.from(`${actions.map(formatAction).join("\n")}\n`);
}

export function commitInfoOf(actions: readonly Action[]): CommitInfo {
  return actions.find((action) => action.commitInfo)?.commitInfo ?? {};
}

/** The in-commit timestamp, or else the time that the writer noted. */
export function statedTimeMs(actions: readonly Action[]): number | undefined {
  const { inCommitTimestamp, timestamp } = commitInfoOf(actions);
  return [inCommitTimestamp, timestamp].find((time) => typeof time === "number");
}

/** A file that only gets another vector counts as neither added nor removed. */
export function summarize({ version, actions, timestampMs }: CommitFile): CommitSummary {
  const { operation, engineInfo, isBlindAppend, lakegate } = commitInfoOf(actions);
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
    record: parseCommitRecord(lakegate),
  };
}
