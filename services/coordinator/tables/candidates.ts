import type { Expression } from "../../../lib/expression/tree.ts";
import type { DataFile } from "../../../lib/table/file.ts";
import { filesWhere, mayHoldMatch } from "../../../lib/table/file-search.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { Job } from "../engine/table.ts";

/** A selection for work that asks again at later versions, for which only the files that came since are tested. */
export class Candidates {
  readonly #job: Job;
  readonly #predicate: Expression;
  #known: { readonly snapshot: Snapshot; readonly files: DataFile[] } | undefined;

  constructor(job: Job, predicate: Expression) {
    this.#job = job;
    this.#predicate = predicate;
  }

  async at(snapshot: Snapshot): Promise<DataFile[]> {
    const { table, signal } = this.#job;
    const known = this.#known;
    if (known?.snapshot === snapshot) return known.files;
    const steps = known && table.sequencer.timeline.stepsBetween(known.snapshot, snapshot);
    const changed = steps?.flatMap(({ commit }) => commit.changes.flatMap(({ after }) => after ?? []));
    const paths = changed && new Set([...(known?.files ?? []), ...changed].map(({ path }) => path));
    const [predicate, { environment }] = [this.#predicate, table.context];
    const mayHold = (file: DataFile): boolean => mayHoldMatch(predicate, file);
    const files = await (paths
      ? filesWhere(environment, liveAmong(snapshot, paths), predicate, mayHold, signal)
      : snapshot.files.listInTurns(predicate, environment, signal));
    this.#known = { snapshot, files };
    return files;
  }
}

function* liveAmong({ files }: Snapshot, paths: Iterable<string>): Iterable<DataFile> {
  for (const path of paths) {
    const file = files.get(path);
    if (file) yield file;
  }
}
