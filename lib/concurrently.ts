import { deferred } from "./deferred.ts";

/** Maps a stream with up to `limit` items under way or waiting to be taken, and gives results as they come. */
export async function* concurrently<Item, Result>(
  items: AsyncIterable<Item>,
  limit: number,
  map: (item: Item, index: number) => Promise<Result>,
): AsyncIterable<Result> {
  const results: Result[] = [];
  let change = deferred();
  const notify = (): void => {
    change.resolve();
    change = deferred();
  };
  let [started, taken, isInputDone, isOutputDone] = [0, 0, false, false];
  let failure: { error: unknown } | undefined;

  const feed = async (): Promise<void> => {
    for await (const item of items) {
      map(item, started++)
        .then(
          (result) => results.push(result),
          (error: unknown) => {
            failure ??= { error };
            taken++;
          },
        )
        .then(notify);
      while (started - taken >= limit && !isOutputDone) await change.promise;
      if (isOutputDone) return;
    }
  };
  feed()
    .catch((error: unknown) => {
      failure ??= { error };
    })
    .then(() => {
      isInputDone = true;
      notify();
    });

  try {
    // Items that are under way get their answers even if the input breaks off.
    while (!isInputDone || taken < started) {
      if (results.length === 0) await change.promise;
      for (const result of results.splice(0)) {
        yield result;
        taken++;
      }
      notify();
    }
    if (failure) throw failure.error;
  } finally {
    isOutputDone = true;
    notify();
  }
}
