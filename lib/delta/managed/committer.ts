import { type CommitOutcome, LOST, type PendingWrite, settleOnce } from "../../catalog/committer.ts";
import { allFinished } from "../../collections.ts";
import type { Environment } from "../../environment.ts";
import { hasReason, LakegateError, present } from "../../errors.ts";
import type { NewVersion } from "../../table/format.ts";
import type { Action } from "../log/actions.ts";
import { type DeltaCommitter, encodeVersion } from "../log/committer.ts";
import type { DeltaSnapshot } from "../snapshot/snapshot.ts";
import type { ManagingCatalog, Proposal } from "./catalog.ts";
import { type ManagedFolder, stagedName } from "./folder.ts";
import { assertMayFollow } from "./limits.ts";

type Outcome = CommitOutcome<NewVersion>;

/** Whoever has a staged file ratified by the catalog has committed. The file of a lost race is left behind. */
export class CatalogCommitter implements DeltaCommitter {
  readonly #folder: ManagedFolder;
  readonly #catalog: ManagingCatalog;
  readonly #environment: Environment;
  /** A commit that is refused is lost, and the next proposal on its base throws the reason. */
  #refusal: { base: DeltaSnapshot; error: unknown } | undefined;

  constructor(folder: ManagedFolder, catalog: ManagingCatalog, environment: Environment) {
    this.#folder = folder;
    this.#catalog = catalog;
    this.#environment = environment;
  }

  propose(base: DeltaSnapshot, actions: readonly Action[]): PendingWrite<NewVersion> {
    const refusal = this.#refusal;
    this.#refusal = undefined;
    if (refusal?.base === base) throw refusal.error;
    const { version, bytes, step } = encodeVersion(base, actions);
    assertMayFollow(this.#catalog, base, step.snapshot);
    const name = stagedName(version, this.#environment.uuid());
    const committed: Outcome = { kind: "committed", step };
    const refuse = (error: unknown): Outcome => {
      this.#refusal = { base, error };
      return LOST;
    };
    const ask = async (): Promise<Outcome | undefined> => {
      const holder = await this.#holderOf(version, bytes);
      return holder === "ours" ? committed : holder;
    };
    let proposal: Proposal | undefined;

    return settleOnce<NewVersion>(async (isFirst) => {
      const earlier = isFirst ? undefined : await ask();
      if (earlier) return earlier;
      try {
        proposal ??= {
          version,
          timestampMs: step.commit.timestampMs,
          file: await this.#stage(base, name, bytes),
          before: base.state,
          after: step.snapshot.state,
          domains: actions.flatMap(({ domainMetadata }) => domainMetadata ?? []),
          published: this.#folder.unreported === base.version ? base.version : undefined,
        };
      } catch (error) {
        return refuse(error);
      }
      const answer = await this.#catalog.propose(proposal);
      if (answer.kind === "ratified") {
        this.#folder.noteReported(proposal.published ?? -1n);
        this.#folder.noteRatified(version, name);
        return committed;
      }
      // Something on the way may have sent the request twice, and this may be the answer to the second.
      const isRefused = isFirst && answer.kind === "refused";
      // What keeps the catalog from answering is named when the engine reads the log after a loss.
      const outcome = await (isRefused ? ask().catch(() => LOST) : ask());
      if (outcome) return isFirst && outcome.kind === "unknown" ? LOST : outcome;
      if (isRefused) return refuse(answer.error);
      throw answer.error;
    });
  }

  /** A catalog takes only so many unpublished versions, so those of every writer are published first. */
  async #stage(base: DeltaSnapshot, name: string, bytes: Uint8Array): Promise<Proposal["file"]> {
    const { storage } = this.#folder;
    const location = this.#folder.locateStaged(name);
    await allFinished([storage.put(location, bytes), this.#folder.publish(base.version)]);
    const { modifiedMs } = present(await storage.stat(location), "a staged commit");
    return { name, sizeBytes: bytes.length, modifiedMs: Math.floor(modifiedMs) };
  }

  /** Undefined while the version is open, and a request that is still on its way could take it. */
  async #holderOf(version: bigint, bytes: Uint8Array): Promise<"ours" | Outcome | undefined> {
    try {
      if ((await this.#folder.refresh()) < version) return undefined;
    } catch (cause) {
      if (!hasReason(cause, "TABLE_NOT_FOUND", "TABLE_REPLACED")) throw cause;
      return { kind: "unknown", cause, isFinal: true };
    }
    const ratified = await this.#folder.commitBytes(version);
    if (ratified) return Buffer.compare(ratified, bytes) === 0 ? "ours" : LOST;
    const detail = `the log of ${this.#folder.table} was cleaned while version ${version} was proposed`;
    return { kind: "unknown", cause: new LakegateError("OUTCOME_UNKNOWN", detail), isFinal: true };
  }
}
