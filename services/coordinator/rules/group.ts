import { present } from "../../../lib/errors.ts";
import type { Label, TableChange } from "../../../lib/table/change.ts";
import type { CommitRecord } from "../../../lib/table/commit-record.ts";
import type { DataFile } from "../../../lib/table/file.ts";
import { encodeMemberFiles } from "../../../lib/table/member-files.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import { asWinner, kindOf, type Proposal, touchedFiles } from "./proposal.ts";
import { SETTINGS, settingOf } from "./settings.ts";
import { isBlind, screen, type Winner } from "./tiers.ts";

/** A version stops taking in transactions at this many files. */
const MAX_FILES = 20_000;

/** The transactions that go out in one version, in their serial order. */
export class Group {
  readonly #head: Snapshot;
  readonly #proposals: Proposal[] = [];
  /** Made only once a later member has read something. */
  readonly #winners: Winner[] = [];
  readonly #paths = new Set<string>();
  #room: number;

  constructor(head: Snapshot) {
    this.#head = head;
    this.#room = settingOf(head, SETTINGS.maxGroupSize);
  }

  get isFull(): boolean {
    const [first] = this.#proposals;
    if (!first) return false;
    // Without change files, a change feed needs the label of a delete or an overwrite, which a mix would lose.
    const needsOwnLabel = this.#head.layout.changeFolder !== undefined && kindOf(first) === "removing";
    return goesAlone(first) || needsOwnLabel || this.#room <= 0 || this.#paths.size >= MAX_FILES;
  }

  /** Takes the proposal if metadata alone proves it independent of those ahead of it. */
  admit(proposal: Proposal): boolean {
    const [first] = this.#proposals;
    const paths = changedPaths(proposal);
    const { footprint, transaction } = proposal;
    const isHarmless = (ahead: Proposal, index: number): boolean => {
      this.#winners[index] ??= asWinner(ahead);
      return screen(footprint, this.#winners[index]).kind === "harmless";
    };
    const isIndependent =
      first === undefined ||
      (kindOf(first) === kindOf(proposal) &&
        !goesAlone(proposal) &&
        transaction.members.length <= this.#room &&
        !paths.some((path) => this.#paths.has(path)) &&
        (isBlind(footprint) || this.#proposals.every(isHarmless)));
    if (!isIndependent) return false;
    this.#proposals.push(proposal);
    this.#room -= transaction.members.length;
    for (const path of paths) this.#paths.add(path);
    return true;
  }

  toChange(stated: Pick<CommitRecord, "commitId" | "reserves" | "releases">): TableChange {
    const all = this.#proposals;
    const kind = kindOf(present(all[0], "a proposal in the group"));
    const current = ({ path }: DataFile): DataFile => present(this.#head.files.get(path), "a live file");
    return {
      changeFiles: all.flatMap(({ edits }) => edits.changeFiles ?? []),
      added: all.flatMap(({ edits }) => edits.added),
      removed: all.flatMap(({ edits }) => edits.removed.map(current)),
      masked: all.flatMap(({ edits }) =>
        edits.masked.map((masked) => ({ ...masked, file: current(masked.file) })),
      ),
      operation: commonLabel(all.map(({ transaction }) => transaction.label)),
      dataChange: kind !== "compact",
      record: {
        formatVersion: 1,
        ...stated,
        blindAppend: kind === "blind",
        ...(kind === "compact" && { rowsUnchanged: true }),
        members: all.flatMap(({ transaction }) => transaction.members),
        ...(all.length > 1 && kind !== "compact" && { memberFiles: memberFilesOf(all) }),
      },
    };
  }
}

function changedPaths({ edits }: Proposal): string[] {
  return [...edits.added, ...touchedFiles(edits)].map(({ path }) => path);
}

function memberFilesOf(proposals: readonly Proposal[]): string[] {
  return encodeMemberFiles(
    proposals.map((each) => ({ memberCount: each.transaction.members.length, paths: changedPaths(each) })),
  );
}

/** Updates and requirements speak of the head, not of the transactions ahead. */
function goesAlone({ transaction: { updates, requirements, label } }: Proposal): boolean {
  return updates.length + requirements.length > 0 || label === "vacuum";
}

/** A mix of operations is what a merge can do. */
export function commonLabel(labels: readonly Label[]): Label {
  const [first = "empty", ...others] = new Set(labels.filter((label) => label !== "empty"));
  return others.length === 0 ? first : "merge";
}
