import { sumBy } from "../../../lib/collections.ts";
import { present } from "../../../lib/errors.ts";
import type { Operation, TableChange } from "../../../lib/table/change.ts";
import type { DataFile } from "../../../lib/table/file.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import { SETTINGS, settingOf } from "../tables/settings.ts";
import { asWinner, kindOf, type Proposal, touchedFiles } from "./proposal.ts";

/** A version stops taking in transactions at this many files. */
const MAX_FILES = 20_000;

/** The transactions that go out in one version, in their serial order. */
export class Group {
  readonly #head: Snapshot;
  readonly #proposals: Proposal[] = [];
  readonly #paths = new Set<string>();
  #room: number;

  constructor(head: Snapshot) {
    this.#head = head;
    this.#room = settingOf(head, SETTINGS.maxGroupSize);
  }

  get size(): number {
    return sumBy(this.#proposals, ({ members }) => members.length);
  }

  get isFull(): boolean {
    const [first] = this.#proposals;
    // Without change files, a change feed needs the label of a delete or an overwrite, which a mix would lose.
    const needsOwnLabel = first?.base.layout.changeFolder !== undefined && kindOf(first) === "removing";
    return first?.amend !== undefined || needsOwnLabel || this.#room <= 0 || this.#paths.size >= MAX_FILES;
  }

  /** Takes the proposal if metadata alone proves it independent of those ahead of it. */
  admit(proposal: Proposal): boolean {
    const [first] = this.#proposals;
    const paths = [...proposal.edits.added, ...touchedFiles(proposal.edits)].map(({ path }) => path);
    const { claim, members } = proposal;
    const isIndependent =
      first === undefined ||
      (kindOf(first) === kindOf(proposal) &&
        !proposal.amend &&
        members.length <= this.#room &&
        !paths.some((path) => this.#paths.has(path)) &&
        (claim.isEmpty ||
          this.#proposals.every((ahead) => claim.screen(asWinner(ahead)).kind === "harmless")));
    if (!isIndependent) return false;
    this.#proposals.push(proposal);
    this.#room -= members.length;
    for (const path of paths) this.#paths.add(path);
    return true;
  }

  toChange(commitId: string): TableChange {
    const all = this.#proposals;
    const kind = kindOf(present(all[0], "a proposal in the group"));
    const current = ({ path }: DataFile): DataFile => present(this.#head.files.get(path), "a live file");
    return {
      ...all[0]?.amend?.(this.#head),
      changeFiles: all.flatMap(({ edits }) => edits.changeFiles ?? []),
      added: all.flatMap(({ edits }) => edits.added),
      removed: all.flatMap(({ edits }) => edits.removed.map(current)),
      masked: all.flatMap(({ edits }) =>
        edits.masked.map((masked) => ({ ...masked, file: current(masked.file) })),
      ),
      operation: commonOperation(all.map(({ operation }) => operation)),
      dataChange: kind !== "compact",
      record: {
        formatVersion: 1,
        commitId,
        blindAppend: kind === "blind",
        ...(kind === "compact" && { rowsUnchanged: true }),
        members: all.flatMap(({ members }) => members),
      },
    };
  }
}

/** A mix of operations is what a merge can do. */
export function commonOperation(operations: readonly Operation[]): Operation {
  const [first = "empty", ...others] = new Set(operations.filter((operation) => operation !== "empty"));
  return others.length === 0 ? first : "merge";
}
