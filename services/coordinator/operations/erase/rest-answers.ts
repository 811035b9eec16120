import { z } from "zod";
import { joinLocation } from "../../../../lib/storage/location.ts";
import { callForEach } from "../../../../lib/storage/parallel.ts";
import { encodeRecord, readRecord } from "../../../../lib/storage/record-chain.ts";
import type { Context } from "../../engine/context.ts";

const MESSAGE = "the details were erased";
const answerSchema = z.looseObject({
  formatVersion: z.literal(1),
  status: z.number(),
  text: z.string().optional(),
});

/** The refusals that the REST catalog keeps for resends may quote a row or a path. They do not say of which table. */
export async function silenceRefusals(
  { storage }: Context,
  warehouse: string,
  signal: AbortSignal,
): Promise<void> {
  const folder = joinLocation(warehouse, "_lakegate", "rest-answers");
  await callForEach(await storage.list(folder), signal, async ({ name }) => {
    const location = joinLocation(folder, name);
    const answer = await readRecord(storage, location, answerSchema, () => storage.delete(location));
    if (!answer?.text || answer.status < 400) return;
    const error = { ...JSON.parse(answer.text).error, message: MESSAGE };
    const silent = { ...answer, text: JSON.stringify({ error }) };
    if (silent.text !== answer.text) await storage.put(location, encodeRecord(silent));
  });
}
