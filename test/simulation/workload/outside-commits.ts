import { breaksConstraint, keyed, named } from "../checker/definition.ts";
import { DeltaReader, partitionOf } from "../checker/delta-reader.ts";
import type { Request } from "../checker/history.ts";
import { CONTENT, type IcebergReader } from "../checker/iceberg-reader.ts";
import { physicalRows } from "../checker/log-reader.ts";
import type { Row } from "../checker/rows.ts";
import type { Run } from "../run.ts";
import type { WrittenFile } from "../table.ts";
import type { Random } from "../world/random.ts";
import { someEdit, someRows } from "./choices.ts";

export interface OutsideCommit {
  readonly name: string;
  readonly request: Request;
  readonly isAppend: boolean;
  readonly added: readonly WrittenFile[];
  readonly removed: readonly string[];
  /** Files that lose their position deletes, as in a restore. */
  readonly revived: readonly string[];
}

/** Another engine appends, updates, compacts or undeletes on the newest version, unless the table forbids that. */
export function planOutsideCommit(run: Run, random: Random, engine: string): OutsideCommit | undefined {
  const { table } = run;
  const { reader } = table;
  const { files, definition } = table.observer.newest;
  if (files.length === 0 || definition.redirect) return undefined;
  const kind = random.pick(["append", "append", "update", "update", "compact", "revive", "revive", "revive"]);
  const isAppend = kind === "append";
  const chosen = isAppend ? [] : random.some(files, 0.4);
  const paths = chosen.map(({ path }) => path);
  const removed = chosen.flatMap(({ rows }) => rows);
  const edited = (row: Row) => keyed(someEdit(random, definition).apply(named(row, definition)), definition);
  let added: readonly Row[] = isAppend ? someRows(random) : removed;
  if (kind === "update") added = removed.map((row) => (random.chance(0.3) ? edited(row) : row));
  const revives = kind === "revive" && (reader instanceof DeltaReader || !hasEqualityDeletes(reader));
  if (revives)
    added = paths.flatMap((path) => {
      const live = reader instanceof DeltaReader ? reader.live.get(path) : undefined;
      return physicalRows(table, `${table.location}/${path}`, definition, live && partitionOf(live.add));
    });
  if (added.some((row) => breaksConstraint(definition, row))) return undefined;

  const name = run.newName(engine);
  const intent = {
    reads: [],
    isBlind: isAppend && reader instanceof DeltaReader,
    effect: () => ({ removed, added }),
  };
  const request: Request = { name, intent, outcome: { kind: "unknown" } };
  run.requests.set(name, request);
  run.world.scheduler.note(() => `${name} ${kind} ${paths}`);
  return revives
    ? { name, request, isAppend, added: [], removed: [], revived: paths }
    : { name, request, isAppend, added: table.writeFiles(added, definition), removed: paths, revived: [] };
}

function hasEqualityDeletes({ entries }: IcebergReader): boolean {
  return entries.some(({ data_file }) => data_file.content === CONTENT.equality);
}
