import {
  breaksConstraint,
  type Definition,
  has,
  keepsNames,
  LEGAL_MOVES,
  showDefinition,
  stateOf,
} from "./definition.ts";
import type { Counts, History, Request, Span, Version } from "./history.ts";
import { between, type Change, keyOf, netOf, type Row, rowsOf, show, without } from "./rows.ts";

export interface State {
  readonly rows: readonly Row[];
  readonly definition: Definition;
}

/** Runs the requests of one table's versions one after another, and compares the result with each version. */
export class Replay {
  readonly history: History;
  readonly violations: string[] = [];
  /** By request. */
  readonly #landings = new Map<string, { version: Version; counts: Counts | undefined }[]>();
  /** The table after each request of a version. */
  readonly #states = new Map<Version, State[]>();
  readonly #requests: ReadonlyMap<string, Request>;

  constructor(history: History, requests: ReadonlyMap<string, Request>) {
    this.history = history;
    this.#requests = requests;
    for (const [index, version] of history.steps.slice(1).entries())
      this.#replay(history.steps[index], version);
  }

  landingsOf(name: string) {
    return this.#landings.get(name) ?? [];
  }

  /** All that the table has been in the span, also between the requests of one version. */
  statesDuring(span: Span): State[] {
    const [first, ...later] = this.history.during(span);
    return [first, ...later.flatMap((version) => [...(this.#states.get(version) ?? []), version])];
  }

  /** What it read must still be so at its place in the order, which is in version `number`. */
  staleReadOf({ name, intent }: Request, number: number, { rows }: State): string[] {
    const { read, isolation, reads } = intent;
    if (!read || isolation === "snapshot" || reads.length === 0) return [];
    const ignored = this.history.versions
      .slice(read.number + 1, number)
      .filter((winner) => isolation === "write-serializable" && this.isBlind(winner))
      .flatMap((winner) => this.changeOf(winner).added);
    const changed = rowsOf(between([...read.rows, ...ignored], rows));
    const stale = changed.filter((row) => reads.some((each) => each.matches(row))).map(keyOf);
    if (stale.length === 0) return [];
    return [`serial: ${name} read version ${read.number} and passed in ${number}, though ${stale} changed`];
  }

  changeOf({ number, rows }: Version): Change {
    return between(this.history.versions[number - 1].rows, rows);
  }

  isBlind({ names }: Version): boolean {
    return names.length > 0 && names.every((name) => this.#requests.get(name)?.intent.isBlind);
  }

  #replay(before: Version, version: Version): void {
    const { number, names, rows, definition } = version;
    const states: State[] = [];
    for (const name of names) {
      const request = this.#requests.get(name);
      if (request) states.push(this.#apply(request, version, states.at(-1) ?? before));
      else this.violations.push(`once: version ${number} holds ${name}, which nobody sent`);
    }
    this.#states.set(version, states);
    const replayed = states.at(-1) ?? before;
    const difference = show(between(replayed.rows, rows));
    if (difference)
      this.violations.push(`serial: version ${number} (${names}) differs from its replay by ${difference}`);
    if (
      definition !== replayed.definition &&
      showDefinition(definition) !== showDefinition(replayed.definition)
    )
      this.violations.push(
        `definition: version ${number} (${names}) has ${showDefinition(definition)}, not ${showDefinition(replayed.definition)}`,
      );
    const forbidden = rows.find((row) => breaksConstraint(definition, row));
    if (forbidden)
      this.violations.push(`definition: version ${number} has ${keyOf(forbidden)}, against its constraints`);
    this.#checkRedirect(before, version);
  }

  #apply(request: Request, version: Version, state: State): State {
    const { name, intent } = request;
    const { read, fits, redefine, effect } = intent;
    const place = `${name} in version ${version.number}`;
    const names = this.#namesOf(request, version, state);
    // An epoch that only adds rows has found its columns for good.
    const isBound = intent.namedDuring !== undefined && intent.reads.length === 0;
    const lostNames = read !== undefined && !isBound && !keepsNames(read.definition, state.definition);
    const isUndone = lostNames && this.#wasUndone(read, state);
    if (!isUndone && (lostNames || fits?.(names ?? state.definition) === false))
      this.violations.push(`definition: ${place} was not made for ${showDefinition(state.definition)}`);
    const definition = redefine?.(state.definition) ?? state.definition;
    const change = read ? effect(read.rows, read.definition) : effect(state.rows, names ?? definition);
    this.#landings.set(name, [...this.landingsOf(name), { version, counts: change.counts }]);
    this.violations.push(...this.staleReadOf(request, version.number, state));
    const { removed, added } = netOf(change);
    const kept = without(state.rows, removed);
    if (kept.length + removed.length > state.rows.length)
      this.violations.push(
        `serial: ${place} removes ${without(removed, state.rows).map(keyOf)}, which is gone`,
      );
    const gone = isUndone ? read.definition.columns.filter(({ name }) => !has(definition, name)) : [];
    const blanks = Object.fromEntries(gone.map(({ key }) => [key, null]));
    return { rows: [...kept, ...added.map((row) => ({ ...row, ...blanks }))], definition };
  }

  /** The definition by which an epoch's values found their columns. Several qualify if its Prepare raced a rename. */
  #namesOf({ intent }: Request, version: Version, { rows }: State): Definition | undefined {
    const earlier = intent.namedDuring ? this.history.during(intent.namedDuring) : [];
    const misfitOf = (definition: Definition): number => {
      const { removed, added } = netOf(intent.effect(rows, definition));
      return rowsOf(between([...without(rows, removed), ...added], version.rows)).length;
    };
    const [best] = earlier
      .filter(({ moment }) => moment < version.moment)
      .map(({ definition }) => definition)
      .filter((definition) => intent.fits?.(definition) !== false)
      .sort((left, right) => misfitOf(left) - misfitOf(right));
    return best && !keepsNames(best, version.definition) ? best : undefined;
  }

  /** Whether the columns that were read came and went without a version, which leaves no sign that they were read. */
  #wasUndone(read: Version, { definition }: State): boolean {
    const numbered = this.history.versions[read.number].definition;
    return keepsNames(numbered, definition) && keepsNames(definition, numbered);
  }

  /** A table with a redirect takes nothing but the redirect's next move. */
  #checkRedirect(before: Version, { number, names, definition }: Version): void {
    const [earlier, later] = [before.definition.redirect, definition.redirect];
    if (!earlier && !later) return;
    const [from, to] = [stateOf(before.definition), stateOf(definition)];
    const keepsDestination = !earlier || !later || earlier.destination === later.destination;
    if (names.length > 0 || !keepsDestination || !LEGAL_MOVES[from].includes(to))
      this.violations.push(`redirect: version ${number} (${names}) goes from ${from} to ${to}`);
  }
}
