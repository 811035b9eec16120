/** Items by key, in the order in which each key first occurs. */
export function groupBy<Item, Key>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

export function sumBy<Item>(items: Iterable<Item>, amountOf: (item: Item) => number): number {
  let sum = 0;
  for (const item of items) sum += amountOf(item);
  return sum;
}

/** Binary search: `holds` is true for a leading part of the items and false for the rest. */
export function countLeading<Item>(sorted: ArrayLike<Item>, holds: (item: Item) => boolean): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (holds(sorted[middle] as Item)) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Consecutive runs that weigh at most `limit`, or hold one item. */
export function* runsOf<Item>(
  items: Iterable<Item>,
  limit: number,
  weightOf: (item: Item) => number = () => 1,
): Generator<Item[]> {
  let run: Item[] = [];
  let weight = 0;
  for (const item of items) {
    if (run.length > 0 && weight + weightOf(item) > limit) {
      yield run;
      run = [];
      weight = 0;
    }
    run.push(item);
    weight += weightOf(item);
  }
  if (run.length > 0) yield run;
}

/** The runs, or an empty one if there is none. */
export function* atLeastOne<Item>(runs: Iterable<Item[]>): Generator<Item[]> {
  let isEmpty = true;
  for (const run of runs) {
    isEmpty = false;
    yield run;
  }
  if (isEmpty) yield [];
}

/** Like `Promise.all`, but a failure is thrown only when nothing is running any more. */
export async function allFinished<Result>(promises: Iterable<Promise<Result>>): Promise<Result[]> {
  return (await Promise.allSettled(promises)).map((outcome) => {
    if (outcome.status === "rejected") throw outcome.reason;
    return outcome.value;
  });
}

/** The groups of items that share keys, directly or through others. Groups and items keep their order. */
export function connected<Item>(items: readonly Item[], keysOf: (item: Item) => readonly string[]): Item[][] {
  const leaders = items.map((_, index) => index);
  const leaderOf = (index: number): number => {
    let leader = index;
    while (leaders[leader] !== leader) leader = leaders[leader] as number;
    leaders[index] = leader;
    return leader;
  };
  const firstWith = new Map<string, number>();
  for (const [index, item] of items.entries()) {
    for (const key of keysOf(item)) {
      const [other, own] = [leaderOf(firstWith.get(key) ?? index), leaderOf(index)];
      leaders[Math.max(other, own)] = Math.min(other, own);
      firstWith.set(key, Math.min(other, own));
    }
  }
  return [...groupBy(items.keys(), leaderOf).values()].map((indexes) =>
    indexes.map((index) => items[index] as Item),
  );
}
