import { watching } from "../../../lib/deferred.ts";
import { hasReason } from "../../../lib/errors.ts";
import { asDataFile, type FileChange, referenceTo } from "../../../lib/table/file.ts";
import type { Layout, Snapshot } from "../../../lib/table/snapshot.ts";
import type { ImagePair } from "../../../lib/tasks/rows.ts";
import type { Finding, NetChange, RowChange, TaskInput } from "../../../lib/tasks/tasks.ts";
import type { Fallback } from "../rules/conflicts.ts";
import { SETTINGS, settingOf } from "../rules/settings.ts";
import type { Fragments } from "../rules/transaction.ts";
import type { Job } from "./table.ts";

export function rowChange({ removed, thinned, added, rows }: Fragments): RowChange {
  return {
    removed: [
      ...removed.map((file) => ({ file: referenceTo(file) })),
      ...thinned.map(({ file, positions }) => ({ file: referenceTo(file), positions })),
    ],
    added: added.map((file) => referenceTo(asDataFile(file))),
    rows,
  };
}

export function imagePairs(changes: Iterable<FileChange>): ImagePair[] {
  return Array.from(changes, ({ before, after }) => ({
    before: before && referenceTo(before),
    after: after && referenceTo(after),
  }));
}

/** Each transaction's signed row change, netted over all its fragments. */
export async function netChanges(
  { table, signal }: Job,
  layout: Layout,
  all: readonly Fragments[],
): Promise<NetChange[]> {
  return all.length === 0
    ? []
    : table.context.tasks.run("net", { layout, transactions: all.map(rowChange) }, signal);
}

/** Runs the row check within the table's limits of time and bytes, or says why it gives no answer. */
export async function askRowTier(
  job: Job,
  definition: Snapshot,
  question: (job: Job) => Promise<Pick<TaskInput<"check">, "winners" | "transactions">>,
): Promise<(Finding | undefined)[] | Fallback> {
  const { table, signal } = job;
  const { tasks, environment, logger, metrics } = table.context;
  const maxBytes = settingOf(definition, SETTINGS.rowTierMaxBytes);
  const timeoutMs = settingOf(definition, SETTINGS.rowTierTimeoutMs);
  const fallBack = (cause: Fallback, facts: object): Fallback => {
    metrics.rowTierFallbacks.inc({ table: table.label, cause });
    logger[cause === "disabled" ? "info" : "warn"](
      { table: table.name, cause, ...facts },
      "the row tier gave no answer",
    );
    return cause;
  };
  if (settingOf(definition, SETTINGS.tier) !== "row") return fallBack("disabled", {});

  const limit = new AbortController();
  const stopTimer = environment.after(timeoutMs, () => limit.abort());
  const check = async () =>
    tasks.run(
      "check",
      { ...(await question({ ...job, signal: limit.signal })), layout: definition.layout, maxBytes },
      limit.signal,
    );
  try {
    const answer = await watching(signal, check(), () => limit.abort());
    return answer === "over_budget" ? fallBack(answer, { maxBytes }) : answer;
  } catch (error) {
    signal.throwIfAborted();
    // A conflict would tell the caller to redo what cannot succeed.
    if (hasReason(error, "TABLE_CORRUPT") && error.metadata.missing) throw error;
    return limit.signal.aborted ? fallBack("timeout", { timeoutMs }) : fallBack("error", { err: error });
  } finally {
    stopTimer();
  }
}
