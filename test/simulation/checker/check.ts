import type { Counts, Request, Version } from "./history.ts";
import { between, type Change, keyOf, netOf, type Row, rowsOf, show, without } from "./rows.ts";

const ROW_CONFLICTS = ["CONCURRENT_APPEND", "CONCURRENT_DELETE_READ", "CONCURRENT_DELETE_DELETE"];

/** Compares what callers were told with what storage came to hold. Each violation starts with its rule. */
export function check(versions: readonly Version[], requests: ReadonlyMap<string, Request>): string[] {
  return new Check(versions, requests).run();
}

class Check {
  readonly #versions: readonly Version[];
  readonly #requests: ReadonlyMap<string, Request>;
  readonly #violations: string[] = [];
  readonly #landings = new Map<string, { version: number; counts: Counts | undefined }[]>();
  /** For each version: the table before it, and after each of its requests. */
  readonly #states: (readonly Row[])[][] = [[[]]];

  constructor(versions: readonly Version[], requests: ReadonlyMap<string, Request>) {
    this.#versions = versions;
    this.#requests = requests;
  }

  run(): string[] {
    for (const version of this.#versions.slice(1)) this.#replay(version);
    for (const request of this.#requests.values()) this.#judge(request);
    return this.#violations;
  }

  #replay({ number, names, rows: found }: Version): void {
    let { rows } = this.#versions[number - 1];
    this.#states[number] = [rows];
    for (const name of names) {
      const request = this.#requests.get(name);
      if (!request) {
        this.#violations.push(`once: version ${number} holds ${name}, which nobody sent`);
        continue;
      }
      const { readVersion, effect } = request.intent;
      const change = effect(readVersion === undefined ? rows : this.#versions[readVersion].rows);
      this.#landings.set(name, [
        ...(this.#landings.get(name) ?? []),
        { version: number, counts: change.counts },
      ]);
      this.#checkReads(request, number, rows);
      const { removed, added } = netOf(change);
      const missing = without(removed, rows).map(keyOf);
      if (missing.length > 0)
        this.#violations.push(`serial: ${name} in version ${number} removes ${missing}, which is gone`);
      rows = [...without(rows, removed), ...added];
      this.#states[number].push(rows);
    }
    const difference = show(between(rows, found));
    if (difference)
      this.#violations.push(`serial: version ${number} (${names}) differs from its replay by ${difference}`);
  }

  /** What it read must still be so at its place in the order, in version `number`, where the table is `rows`. */
  #checkReads({ name, intent }: Request, number: number, rows: readonly Row[]): void {
    const { readVersion, isolation, reads } = intent;
    if (readVersion === undefined || isolation === "snapshot") return;
    const ignored = this.#versions
      .slice(readVersion + 1, number)
      .filter((winner) => isolation === "write-serializable" && this.#isBlind(winner))
      .flatMap((winner) => this.#changeOf(winner).added);
    const changed = rowsOf(between([...this.#versions[readVersion].rows, ...ignored], rows));
    const stale = changed.filter((row) => reads.some((read) => read.matches(row))).map(keyOf);
    if (stale.length === 0) return;
    this.#violations.push(
      `serial: ${name} read version ${readVersion} and passed in ${number}, though ${stale} changed`,
    );
  }

  #judge(request: Request): void {
    const { name, outcome } = request;
    const landings = this.#landings.get(name) ?? [];
    const places = landings.map(({ version }) => version);
    if (places.length > 1) this.#violations.push(`once: ${name} is in versions ${places}`);
    if (outcome.kind === "refused") {
      if (places.length > 0)
        this.#violations.push(`once: ${name} was refused (${outcome.refusal.reason}), but is in ${places}`);
      const { reason, metadata, detail } = outcome.refusal;
      const blamesRows = ROW_CONFLICTS.includes(reason) && !metadata.fallback;
      if (blamesRows && !this.#metConflict(request, outcome.newestAfter))
        this.#violations.push(`needless: no row that ${name} read has changed, yet ${reason}: ${detail}`);
    }
    if (outcome.kind !== "acknowledged") return;
    if (outcome.version <= outcome.newestBefore - (places.length > 0 ? 0 : 1))
      this.#violations.push(
        `fresh: ${name} got version ${outcome.version} when ${outcome.newestBefore} existed`,
      );
    const [landing] = landings;
    if (!landing) this.#judgeAbsent(request, outcome.newestBefore, outcome.version);
    else if (landing.version !== outcome.version)
      this.#violations.push(
        `once: ${name} was acknowledged as version ${outcome.version}, but is in ${places}`,
      );
    const expected = landing?.counts ?? { rowsInserted: 0, rowsUpdated: 0, rowsDeleted: 0 };
    if (outcome.counts && showCounts(outcome.counts) !== showCounts(expected))
      this.#violations.push(
        `counts: ${name} reported ${showCounts(outcome.counts)}, not ${showCounts(expected)}`,
      );
  }

  /** An acknowledged request may be in no version only if it had nothing to do at some moment of the call. */
  #judgeAbsent(request: Request, first: number, version: number): void {
    const { readVersion, effect } = request.intent;
    const states =
      readVersion === undefined
        ? [this.#versions[first].rows, ...this.#states.slice(first + 1, version + 1).flat()]
        : [this.#versions[readVersion].rows];
    if (!this.#versions[version] || !states.some((rows) => rowsOf(effect(rows)).length === 0))
      this.#violations.push(`once: ${request.name} was acknowledged as version ${version}, but is in none`);
    else this.#checkReads(request, version + 1, this.#versions[version].rows);
  }

  #metConflict({ intent }: Request, newest: number): boolean {
    const { readVersion, isolation, reads, effect } = intent;
    if (readVersion === undefined) return false;
    const own = new Set(effect(this.#versions[readVersion].rows).removed.map(keyOf));
    return this.#versions.slice(readVersion + 1, newest + 1).some((winner) => {
      const change = this.#changeOf(winner);
      if (change.removed.some((row) => own.has(keyOf(row)))) return true;
      if (isolation === "snapshot" || (isolation === "write-serializable" && this.#isBlind(winner)))
        return false;
      return rowsOf(change).some((row) => reads.some((read) => read.matches(row)));
    });
  }

  #changeOf({ number, rows }: Version): Change {
    return between(this.#versions[number - 1].rows, rows);
  }

  #isBlind({ names }: Version): boolean {
    return names.length > 0 && names.every((name) => this.#requests.get(name)?.intent.isBlind);
  }
}

function showCounts({ rowsInserted, rowsUpdated, rowsDeleted }: Counts): string {
  return `${rowsInserted} inserted, ${rowsUpdated} updated, ${rowsDeleted} deleted`;
}
