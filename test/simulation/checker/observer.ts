import { stateOf } from "./definition.ts";
import type { DeltaReader } from "./delta-reader.ts";
import { History, type Moment, type Span, type Version } from "./history.ts";
import type { Folder, LogReader } from "./log-reader.ts";

/** The table at the end of a redirect. Its history starts as the source's. */
export interface Destination {
  readonly history: History;
  readonly reader: LogReader;
  /** While the redirect is ready. */
  readonly span: { from: Moment; to: Moment };
}

/** Reads each version at the moment when it lands, and judges each deletion at the moment when it happens. */
export class Observer {
  now: Moment = 0;
  readonly source = new History();
  readonly destinations: Destination[] = [];
  readonly violations: string[];
  readonly #pins = new Map<string, { epoch: string; holds(): boolean }>();
  readonly #epochNames = new Map<string, string>();
  /** When a writer's newest record named a prepared epoch. */
  readonly #preparedSpans: { writer: string; from: Moment; to: Moment }[] = [];
  readonly #folder: Folder;
  readonly #reader: LogReader;
  readonly #retainedSinceMs: () => number;

  /** A version is retained if it was the newest at `retainedSinceMs`, or later. */
  constructor(folder: Folder, reader: LogReader, retainedSinceMs: () => number, violations: string[]) {
    this.violations = violations;
    this.#folder = folder;
    this.#reader = reader;
    this.#retainedSinceMs = retainedSinceMs;
  }

  get versions(): readonly Version[] {
    return this.source.versions;
  }

  get newest(): Version {
    return this.source.newest;
  }

  since(from: Moment): Span {
    return { from, to: this.now };
  }

  /** The tables that may answer a call which follows redirects. */
  serving(span: Span): History[] {
    const isAtHome = this.source.during(span).some(({ definition }) => stateOf(definition) !== "ready");
    const away = this.destinations.filter((each) => overlap(each.span, span)).map(({ history }) => history);
    return isAtHome ? [this.source, ...away] : away;
  }

  hadPreparedEpoch(span: Span): boolean {
    return this.#preparedSpans.some((each) => overlap(each, span));
  }

  /** The file must exist, from now on and for as long as the pin `holds`. */
  pin(location: string, epoch: string, holds: () => boolean): void {
    this.#pins.set(location, { epoch, holds });
    if (!this.#folder.exists(location)) this.deleted(location);
  }

  written(location: string): void {
    if (location.startsWith(`${this.#folder.location}/_lakegate/writers/`)) this.#noteWriter(location);
    try {
      for (const { history, reader } of this.destinations) this.#read(history, reader, location);
      const before = this.newest;
      if (this.#read(this.source, this.#reader, location) && before) this.#followRedirect(before);
    } catch (error) {
      this.violations.push(`readable: ${location} cannot be read: ${(error as Error).message}`);
    }
  }

  deleted(location: string): void {
    const sinceMs = this.#retainedSinceMs();
    for (const { versions } of [this.source, ...this.destinations.map(({ history }) => history)]) {
      // A destination's first versions name the source's files, which are the source's to delete.
      const isOwn = versions === this.versions || !location.startsWith(`${this.#folder.location}/`);
      const holder = versions.findLast(
        ({ number, needs }) =>
          needs.has(location) && (versions[number + 1]?.timestampMs ?? Infinity) > sinceMs,
      );
      if (holder && isOwn)
        this.violations.push(`readable: ${location} was deleted, but version ${holder.number} needs it`);
    }
    const pin = this.#pins.get(location);
    if (pin?.holds())
      this.violations.push(`readable: ${location} was deleted, but the prepared ${pin.epoch} needs it`);
  }

  #noteWriter(location: string): void {
    const { name: writer, prepared } = JSON.parse(this.#folder.read(location).toString());
    for (const { id, state } of prepared) this.#epochNames.set(id, state);
    const open = this.#preparedSpans.find((each) => each.writer === writer && each.to === Infinity);
    if (open && prepared.length === 0) open.to = this.now++;
    if (!open && prepared.length > 0) this.#preparedSpans.push({ writer, from: ++this.now, to: Infinity });
  }

  #read(history: History, reader: LogReader, location: string): boolean {
    const landing = reader.landed(location);
    if (!landing) return false;
    for (const needed of landing.needs)
      if (!this.#folder.exists(needed)) throw new Error(`${needed} does not exist`);
    const names = landing.names.map((name) => this.#epochNames.get(name) ?? name);
    history.add({ ...landing, names, moment: ++this.now });
    return true;
  }

  #followRedirect(before: Version): void {
    const { redirect } = this.newest.definition;
    const wasReady = stateOf(before.definition) === "ready";
    if (wasReady && redirect?.state !== "ready")
      this.destinations[this.destinations.length - 1].span.to = this.now - 1;
    if (wasReady || redirect?.state !== "ready") return;

    const from = this.now;
    const history = new History();
    const frozenFrom = this.versions.findLastIndex(({ definition }) => !definition.redirect) + 1;
    for (const version of this.versions.slice(0, frozenFrom)) history.add(version);
    const folder = { ...this.#folder, location: redirect.destination };
    const reader = (this.#reader as DeltaReader).copyIn(folder, history.newest);
    while (folder.exists(reader.nextLocation)) this.#read(history, reader, reader.nextLocation);
    this.destinations.push({ history, reader, span: { from, to: Infinity } });
  }
}

function overlap(left: Span, right: Span): boolean {
  return left.from <= right.to && right.from <= left.to;
}
