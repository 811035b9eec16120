import type { Change, Predicate, Row } from "./rows.ts";

export interface Refusal {
  readonly status: string;
  readonly reason: string;
  readonly detail: string;
  readonly metadata: Readonly<Record<string, string>>;
}

// biome-ignore lint/suspicious/noExplicitAny: the reply of any RPC
export type Answer = { reply: any; error?: undefined } | { reply?: undefined; error: Refusal };

export type Isolation = "serializable" | "write-serializable" | "snapshot";

export interface Counts {
  readonly rowsInserted: number;
  readonly rowsUpdated: number;
  readonly rowsDeleted: number;
}

/** What a caller asked for, in the model's terms. */
export interface Intent {
  readonly reads: readonly Predicate[];
  /** Without one, it acts on the rows that the table has when it commits. */
  readonly readVersion?: number | undefined;
  readonly isolation?: Isolation | undefined;
  /** It adds rows without having read any. */
  readonly isBlind?: boolean;
  effect(rows: readonly Row[]): Change & { readonly counts?: Counts };
}

export type Outcome =
  /** `newestBefore` is the table's newest version when the request was first sent. */
  | {
      readonly kind: "acknowledged";
      readonly version: number;
      readonly counts?: Counts;
      readonly newestBefore: number;
    }
  /** `newestAfter` is the newest version when the refusal came. */
  | { readonly kind: "refused"; readonly refusal: Refusal; readonly newestAfter: number }
  | { readonly kind: "unknown" };

/** A request, under the name by which versions mention it. */
export interface Request {
  readonly name: string;
  readonly intent: Intent;
  outcome: Outcome;
}

export interface LiveFile {
  /** Relative to the table. */
  readonly path: string;
  readonly rows: readonly (Row & { readonly position: number })[];
}

/** A version as a reader found it in storage at the moment when it landed. */
export interface Version {
  readonly number: number;
  /** The time that it states. */
  readonly timestampMs: number;
  /** The requests in it, in their order. */
  readonly names: readonly string[];
  readonly files: readonly LiveFile[];
  readonly rows: readonly Row[];
  /** The locations of all the files that reading it takes, besides the log. */
  readonly needs: ReadonlySet<string>;
}
