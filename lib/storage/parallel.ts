import { allFinished, runsOf } from "../collections.ts";

/** Few enough to leave room for the calls of commits. */
const CALLS_IN_FLIGHT = 32;

/** One storage call for each item, some at a time, until `signal` fires. None is running any more when this ends. */
export async function callForEach<Item, Result>(
  items: Iterable<Item>,
  signal: AbortSignal | undefined,
  call: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (const run of runsOf(items, CALLS_IN_FLIGHT)) {
    signal?.throwIfAborted();
    results.push(...(await allFinished(run.map(call))));
  }
  return results;
}
