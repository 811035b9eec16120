import type { Definition } from "./definition.ts";
import type { Change, Predicate, Row } from "./rows.ts";

export interface Refusal {
  readonly status: string;
  /** Of a REST call. */
  readonly httpStatus?: number | undefined;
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

/** Counts what has landed in any table of the run, and so orders that against calls and their answers. */
export type Moment = number;

/** From when a call was first sent until its answer came. */
export interface Span {
  readonly from: Moment;
  readonly to: Moment;
}

/** What a caller asked for, in the model's terms. Rows go by their columns' keys. */
export interface Intent {
  readonly reads: readonly Predicate[];
  /** Without one, it acts on the rows that the table has when it commits. */
  readonly read?: Version | undefined;
  readonly isolation?: Isolation | undefined;
  /** It adds rows without having read any. */
  readonly isBlind?: boolean;
  /** A statement without a read version, which redoes itself and follows a redirect. */
  readonly isFree?: boolean;
  /** For an epoch: its names mean what they did at some time in this span, which a later rename leaves alone. */
  namedDuring?: Span;
  /** For a REST client's snapshot, which names the columns that the table had then as those of its version. */
  columnsAt?: Moment;
  /** It may be refused while an epoch is prepared. */
  readonly mayHarmEpochs?: boolean;
  /** Whether the table has all that it names, and nothing that it would add. */
  fits?(definition: Definition): boolean;
  redefine?(definition: Definition): Definition;
  effect(rows: readonly Row[], definition: Definition): Change & { readonly counts?: Counts };
}

export type Outcome =
  /** Not every reply names a version. */
  | {
      readonly kind: "acknowledged";
      readonly span: Span;
      readonly version?: number;
      readonly counts?: Counts;
    }
  | { readonly kind: "refused"; readonly span: Span; readonly refusal: Refusal }
  | { readonly kind: "unknown" };

/** A request, under the name by which versions mention it. */
export interface Request {
  readonly name: string;
  readonly intent: Intent;
  outcome: Outcome;
}

/** A try that was refused for the state of the table, which the checker must then find in the log. */
export interface RefusedCall {
  readonly method: string;
  readonly label: string;
  readonly refusal: Refusal;
  readonly span: Span;
  readonly intent: Intent | undefined;
}

export interface LiveFile {
  /** Relative to the table. */
  readonly path: string;
  readonly rows: readonly (Row & { readonly position: number })[];
}

/**
 * A version as a reader found it in storage when it landed. An Iceberg table can change its definition without a
 * snapshot, which gives a second one of the same number.
 */
export interface Version {
  readonly number: number;
  readonly moment: Moment;
  readonly definition: Definition;
  /** The time that it states. */
  readonly timestampMs: number;
  /** The requests in it, in their order. */
  readonly names: readonly string[];
  readonly files: readonly LiveFile[];
  readonly rows: readonly Row[];
  /** The locations of all the files that reading it takes, besides the log. */
  readonly needs: ReadonlySet<string>;
}

/** When the table had the columns that a version is read, or restored, with. */
export function columnsMomentOf({ moment, names }: Version, requests: ReadonlyMap<string, Request>): Moment {
  return Math.min(moment, ...names.flatMap((name) => requests.get(name)?.intent.columnsAt ?? []));
}

/** All that one table has been. */
export class History {
  /** The first of each number. */
  readonly versions: Version[] = [];
  /** With those that only change the definition. */
  readonly steps: Version[] = [];

  get newest(): Version {
    return this.steps[this.steps.length - 1];
  }

  add(version: Version): void {
    this.steps.push(version);
    this.versions[version.number] ??= version;
  }

  at(moment: Moment): Version {
    return this.steps.findLast((step) => step.moment <= moment) ?? this.steps[0];
  }

  /** Those that were the newest at some moment of the span. */
  during({ from, to }: Span): Version[] {
    return [this.at(from), ...this.steps.filter(({ moment }) => moment > from && moment <= to)];
  }
}
