import { allFinished } from "../../../../lib/collections.ts";
import { hasReason } from "../../../../lib/errors.ts";
import type { Catalog } from "../catalog.ts";

/** Publishes the parts that a coordinator left when it stopped, so that other engines see them without anyone asking. */
export async function finishTransactions(
  { decisions, tables, context }: Catalog,
  signal: AbortSignal,
): Promise<void> {
  const finish = async (id: string): Promise<void> => {
    const parts = (await decisions.read(id))?.parts ?? [];
    await allFinished(parts.map((part) => tables.use(part, ({ sequencer }) => sequencer.newest())));
    if (parts.length > 0) await decisions.dropParts(id);
  };
  for (const id of await decisions.unfinished()) {
    if (signal.aborted) return;
    await finish(id).catch((error: unknown) => {
      // A table that has another name by now finishes its part when it is next used.
      if (!hasReason(error, "TABLE_NOT_FOUND", "TABLE_REPLACED"))
        context.logger.warn({ err: error, id }, "a transaction is unfinished");
    });
  }
}
