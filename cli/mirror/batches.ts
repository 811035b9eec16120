import { sumBy } from "../../lib/collections.ts";
import { type Environment, systemEnvironment } from "../../lib/environment.ts";
import type { InputEvent } from "./splitter.ts";

const MAX_BATCH_BYTES = 16 * 2 ** 20;
/** A change of key is a delete and an insert, which must share an epoch. So a delete waits this long for the next event. */
const KEY_CHANGE_WAIT_MS = 2_000;

export interface Batching {
  readonly maxEvents: number;
  /** How long an event waits for others. */
  readonly waitMs: number;
}

export const mayBeDelete = ({ text }: InputEvent): boolean => /"op"\s*:\s*"d"/.test(text);
const bytesOf = ({ text }: InputEvent): number => Buffer.byteLength(text);

/** The events in batches. If reading fails, those before the failure come first. */
export async function* batchesOf(
  events: AsyncIterator<InputEvent>,
  { maxEvents, waitMs }: Batching,
  environment: Environment = systemEnvironment,
): AsyncGenerator<InputEvent[]> {
  const batch: InputEvent[] = [];
  let [bytes, dueAt, lastCameAt] = [0, 0, 0];
  const take = (amount: number): InputEvent[] => {
    const taken = batch.splice(0, amount);
    bytes = sumBy(batch, bytesOf);
    return taken;
  };
  for (;;) {
    const next = events.next().catch((error: unknown) => ({ error }));
    let result = batch.length === 0 ? await next : await until(next, dueAt, environment);
    while (!result) {
      const last = batch.at(-1);
      const holdsUntil = last && mayBeDelete(last) ? lastCameAt + KEY_CHANGE_WAIT_MS : 0;
      const ready = take(batch.length - Number(holdsUntil > environment.now()));
      if (ready.length > 0) yield ready;
      dueAt = holdsUntil;
      result = batch.length === 0 ? await next : await until(next, dueAt, environment);
    }
    if ("error" in result || result.done) {
      if (batch.length > 0) yield batch;
      if ("error" in result) throw result.error;
      return;
    }
    const [last, size] = [batch.at(-1), bytesOf(result.value)];
    const isFull = batch.length >= maxEvents || bytes + size > MAX_BATCH_BYTES;
    if (last && isFull && !(mayBeDelete(last) && !mayBeDelete(result.value))) yield take(batch.length);
    lastCameAt = environment.now();
    if (batch.length === 0) dueAt = lastCameAt + waitMs;
    batch.push(result.value);
    bytes += size;
  }
}

/** Undefined if the time comes first. */
function until<Result>(
  promise: Promise<Result>,
  atMs: number,
  environment: Environment,
): Promise<Result | undefined> {
  return new Promise((resolve) => {
    const cancel = environment.after(Math.max(0, atMs - environment.now()), () => resolve(undefined));
    void promise.then((result) => {
      cancel();
      resolve(result);
    });
  });
}
