import { expect } from "vitest";
import { parsePredicate } from "../../lib/expression/parse.ts";
import { mayMatch } from "../../lib/expression/prune.ts";

const pathsOf = (files) => files.map(({ path }) => path).sort();

/** Holds a snapshot's index to a pass over all its files. Gives how many files each condition selects. */
export function expectSelectionsRight({ files, layout }, conditions: readonly string[]): number[] {
  const all = [...files.values()];
  return conditions.map((text) => {
    const predicate = parsePredicate(text, { target: layout.fields });
    const expected = pathsOf(all.filter((file) => mayMatch(predicate, file, "statistics")));
    expect(pathsOf(files.select(predicate)).join(), text).toBe(expected.join());
    return expected.length;
  });
}
