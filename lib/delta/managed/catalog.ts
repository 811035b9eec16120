import type { LakegateError } from "../../errors.ts";
import type { Domain } from "../log/actions.ts";
import type { State } from "../snapshot/state.ts";

/** Which versions of a table count. */
export interface Ratified {
  readonly latest: bigint;
  /** The staged files of the last versions, without a gap. All versions before these are published. */
  readonly staged: ReadonlyMap<bigint, string>;
}

export interface Proposal {
  readonly version: bigint;
  /** Its in-commit timestamp. */
  readonly timestampMs: number;
  readonly file: { readonly name: string; readonly sizeBytes: number; readonly modifiedMs: number };
  readonly before: State;
  readonly after: State;
  /** Those that it sets or removes. */
  readonly domains: readonly Domain[];
  /** A version up to which all are published, if the catalog has not heard so yet. */
  readonly published: bigint | undefined;
}

/** Anything but `ratified` speaks only of this one request: another copy of it may have been ratified. */
export type Answer =
  { readonly kind: "ratified" } | { readonly kind: "conflict" | "refused"; readonly error: LakegateError };

/** The catalog that decides the commits of one `catalogManaged` table. */
export interface ManagingCatalog {
  readonly label: string;
  /** Properties that it lets no client change. */
  readonly fixedProperties: readonly string[];
  /** Throws `TABLE_NOT_FOUND` or `TABLE_REPLACED` if the table has lost its name. */
  ratified(): Promise<Ratified>;
  /** Throws if there is no telling what the request did. */
  propose(proposal: Proposal): Promise<Answer>;
  /** The catalog may then forget this version's staged file, and those before it. */
  reportPublished(version: bigint): Promise<void>;
}
