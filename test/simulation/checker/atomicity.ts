import type { History } from "./history.ts";

/** What callers did with two tables at once. */
export interface Across {
  /** The names of the transactions that had a part in each. */
  readonly names: string[];
  /** What `GetVersions` gave. */
  readonly cuts: (readonly number[])[];
}

/** A transaction is in both tables or in neither: in the end, and in each set of versions that was handed out. */
export function checkAtomicity(histories: readonly History[], { names, cuts }: Across): string[] {
  const last = histories.map(({ newest }) => newest.number);
  return names.flatMap((name) => {
    const places = histories.map(
      ({ versions }) => versions.find((each) => each.names.includes(name))?.number,
    );
    const isHalved = (cut: readonly number[]) =>
      new Set(places.map((place = Infinity, at) => place <= cut[at])).size > 1;
    const cut = [last, ...cuts].find(isHalved);
    return cut ? `atomic: the versions ${cut} hold half of ${name}, whose parts are in ${places}` : [];
  });
}
