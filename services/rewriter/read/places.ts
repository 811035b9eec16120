import { sumBy } from "../../../lib/collections.ts";
import { sqlIntegers } from "../../../lib/duckdb/sql.ts";
import { countOf, type Positions, toArray } from "../../../lib/table/positions.ts";
import type { Workspace } from "../workspace.ts";

// A place is one number for a row of one of several files: the file's index, then 32 bits of position.

/** More places than this go through a table, since long SQL is slow to plan. */
const MAX_LISTED_PLACES = 20_000;
const PLACES_PER_APPEND = 2 ** 18;

/** Both arguments are SQL. */
export function placeSql(index: string, position: string): string {
  return `((${index}::BIGINT << 32) + ${position})`;
}

export function splitPlace(place: bigint): [index: number, position: number] {
  return [Number(place >> 32n), Number(place & 0xffff_ffffn)];
}

/** A query for the `_place` of each of these positions, with the index of its set. */
export async function readPlaces(workspace: Workspace, sets: readonly Positions[]): Promise<string> {
  if (sumBy(sets, countOf) <= MAX_LISTED_PLACES)
    return `(SELECT ${sqlIntegers([...batchesOf(sets)].flat())} AS _place)`;
  const table = await workspace.table("SELECT 0::BIGINT AS _place WHERE false");
  for (const places of batchesOf(sets)) await workspace.connection.append(table, BigInt64Array.from(places));
  return `(FROM ${table})`;
}

function* batchesOf(sets: readonly Positions[]): Generator<bigint[]> {
  let places: bigint[] = [];
  for (const [index, set] of sets.entries()) {
    const base = BigInt(index) << 32n;
    for (const position of toArray(set)) {
      if (places.push(base + BigInt(position)) < PLACES_PER_APPEND) continue;
      yield places;
      places = [];
    }
  }
  yield places;
}
