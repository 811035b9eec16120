/** How a commit ended, as far as can be told. `Made` is what a committer says of one that has landed. */
export type CommitOutcome<Made> =
  | ({ readonly kind: "committed" } & Made)
  /** Someone else's commit has the place. This one has not landed, and never can. */
  | { readonly kind: "lost" }
  /** It may have landed, or may land later. With `isFinal` it can no longer land, but nothing will ever tell. */
  | { readonly kind: "unknown"; readonly cause: unknown; readonly isFinal?: boolean };

/** A commit that is encoded and waits for its conditional write. */
export interface PendingWrite<Made> {
  /** Never throws. After `unknown`, calling it again sends the same bytes and finds out what became of them. */
  publish(): Promise<CommitOutcome<Made>>;
}

/**
 * Decides which version of one table is current: a put-if-absent in a log, or a catalog. It never commits on another
 * base than the one it is given, since only the engine knows whether a transaction still holds there.
 * `test/support/committer-contract.ts` has the contract.
 */
export interface Committer<Base, Proposal, Made> {
  /** Encodes the version after `base`, and sends nothing yet. If it throws, nothing can land. */
  propose(base: Base, proposal: Proposal): PendingWrite<Made>;
}

export const LOST = { kind: "lost" } as const;

/** Makes a committer's `send` keep the contract: a failure is `unknown`, and an outcome that cannot change stays. */
export function settleOnce<Made>(
  send: (isFirst: boolean) => Promise<CommitOutcome<Made>>,
): PendingWrite<Made> {
  let outcome: CommitOutcome<Made> | undefined;
  let sends = 0;
  return {
    async publish() {
      if (outcome === undefined || (outcome.kind === "unknown" && !outcome.isFinal)) {
        outcome = await send(sends++ === 0).catch((cause: unknown) => ({ kind: "unknown", cause }) as const);
      }
      return outcome;
    },
  };
}
