import { ROW_CONFLICTS } from "../checker/check.ts";
import { EXCUSES } from "../checker/excuses.ts";
import type { Answer, Moment, Request } from "../checker/history.ts";
import type { Run } from "../run.ts";
import { type Client, type Expectation, isTransient } from "./client.ts";
import { type EpochContent, WRITERS } from "./epochs.ts";

const MAX_TRIES = 4;
const UNDECIDED = { status: "", reason: "never decided", detail: "", metadata: {} };

interface Epoch {
  readonly request: Request;
  readonly writer: string;
  readonly number: number;
  readonly content: EpochContent;
  /** When its Prepare was sent. */
  readonly from: Moment;
  readonly sentAtMs: number;
  /** A Prepare was acknowledged. */
  isPrepared?: boolean;
  /** An abort was sent. */
  mayBeAborted?: boolean;
}

/** All that the holders of the writers' names have sent and heard. */
export class Writers {
  /** By state, which is each epoch's own name. */
  readonly epochs = new Map<string, Epoch>();
  /** By writer: the highest fence that was handed out. */
  readonly fences = new Map<string, bigint>();
  readonly #run: Run;

  constructor(run: Run) {
    this.#run = run;
  }

  /** In the order of the table's versions. */
  landed(writer: string): Epoch[] {
    return this.#run.table.observer.versions
      .flatMap(({ names }) => names.flatMap((name) => this.epochs.get(name) ?? []))
      .filter((epoch) => epoch.writer === writer);
  }

  isPending(epoch: Epoch): boolean {
    return epoch.isPrepared === true && !epoch.mayBeAborted && !this.landed(epoch.writer).includes(epoch);
  }

  /** Commits whatever is prepared. Afterwards no epoch may be missing, and none out of order. */
  async finish(client: Client): Promise<void> {
    const { violations } = this.#run;
    for (const writer of new Set([...this.epochs.values()].map((epoch) => epoch.writer))) {
      const holder = new Holder(client, writer);
      if (await holder.open()) await holder.commitAll();
      const numbers = this.landed(writer).map(({ number }) => number);
      if (numbers.some((number, index) => number !== index + 1))
        violations.push(`once: the table holds the epochs ${numbers} of ${writer}`);
    }
    for (const epoch of this.epochs.values())
      if (this.isPending(epoch)) violations.push(`once: ${epoch.request.name} was prepared, and is lost`);
  }
}

/** One holder of a writer's name. Each step gives whether it can go on. */
export class Holder {
  readonly #client: Client;
  readonly #run: Run;
  readonly #writer: string;
  #fence = 0n;
  #committed = 0;
  #prepared: Epoch[] = [];

  constructor(client: Client, writer: string) {
    this.#client = client;
    this.#run = client.run;
    this.#writer = writer;
  }

  get canPrepare(): boolean {
    return this.#prepared.length === 0;
  }

  async open(): Promise<boolean> {
    const [{ writers, violations }, writer] = [this.#run, this.#writer];
    const landedBefore = writers.landed(writer).length;
    const { reply } = await this.#call("openWriter", WRITERS[writer].opening);
    if (!reply) return false;
    const { committedEpoch, state, prepared } = reply.status;
    this.#fence = reply.fence;
    this.#committed = Number(committedEpoch);
    this.#prepared = prepared.map((each: { state: string }) => writers.epochs.get(each.state));
    if (reply.fence > (writers.fences.get(writer) ?? 0n)) writers.fences.set(writer, reply.fence);
    const last = writers.landed(writer)[this.#committed - 1];
    if (this.#committed < landedBefore || state !== (last?.request.name ?? ""))
      violations.push(
        `fresh: ${writer} is told to resume after epoch ${committedEpoch} (${state}); the table had ${landedBefore}`,
      );
    return true;
  }

  async prepare(make: (name: string) => EpochContent): Promise<boolean> {
    const { table, requests, writers } = this.#run;
    const name = this.#run.newName("epoch");
    const content = make(name);
    if (content.isReading && !this.canPrepare) return true;
    const [from, sentAtMs] = [table.observer.now, this.#run.world.scheduler.nowMs];
    const request: Request = {
      name,
      intent: content.intent,
      outcome: { kind: "refused", refusal: UNDECIDED, span: { from, to: Infinity } },
    };
    const number = this.#committed + this.#prepared.length + 1;
    const epoch: Epoch = { request, writer: this.#writer, number, content, from, sentAtMs };
    requests.set(name, request);
    writers.epochs.set(name, epoch);
    const fields = { ...content.fields, epoch: BigInt(number), state: name };
    const { intent } = content;
    const expected = this.#run.refusalsOf("commit", intent.read !== undefined);
    intent.namedDuring = { from, to: Infinity };
    const { error } = await this.#call("prepare", fields, { expected, intent });
    if (error) return false;
    intent.namedDuring = table.observer.since(from);
    epoch.isPrepared = true;
    this.#prepared.push(epoch);
    for (const path of content.paths ?? [])
      table.observer.pin(`${table.location}/${path}`, name, () => writers.isPending(epoch));
    return true;
  }

  async commitAll(): Promise<boolean> {
    for (const epoch of [...this.#prepared]) if (!(await this.#commit(epoch))) return false;
    return true;
  }

  /** The holder stops afterwards: a try of its own that is still on its way could hit the next epoch of that number. */
  async abortAll(): Promise<false> {
    const [first] = this.#prepared;
    if (!first) return false;
    for (const epoch of this.#prepared) epoch.mayBeAborted = true;
    const { reply } = await this.#call(
      "abortPrepared",
      { epoch: BigInt(first.number) },
      { expected: ["INVALID_TRANSITION"] },
    );
    // If there was nothing to discard, a Prepare that is still on its way may bring it back.
    if (reply && this.#run.writers.landed(this.#writer).includes(first) && this.#isHolder)
      this.#run.violations.push(`once: ${first.request.name} was aborted, but is in the table`);
    return false;
  }

  get #isHolder(): boolean {
    return this.#fence >= (this.#run.writers.fences.get(this.#writer) ?? 0n);
  }

  /** A reservation binds only its own coordinator, for as long as that lives. */
  #isReserved({ sentAtMs, content }: Epoch): boolean {
    const { world, replicas, scenario } = this.#run;
    const isAlone = replicas.length === 1 && !scenario.activities.includes("outsider");
    return (
      isAlone && world.injected.size === 0 && world.scheduler.nowMs < sentAtMs + (content.reservesMs ?? 0)
    );
  }

  async #commit(epoch: Epoch): Promise<boolean> {
    const { request, number, content, from } = epoch;
    if (request.outcome.kind === "refused") request.outcome = { kind: "unknown" };
    const expected = content.isReading ? this.#run.refusalsOf("commitPrepared", true) : [];
    // Only a Prepare that succeeds is a promise. One that did not may have been about to be refused.
    const unpromised = {
      expected: this.#run.refusalsOf("commit", content.isReading === true),
      intent: request.intent,
      from,
      judgedAs: "prepare",
    };
    const { reply, error } = await this.#call(
      "commitPrepared",
      { epoch: BigInt(number) },
      epoch.isPrepared ? { expected } : unpromised,
    );
    if (error && ROW_CONFLICTS.includes(error.reason) && this.#isReserved(epoch))
      this.#run.violations.push(
        `reserved: ${request.name} met ${error.reason} within its reservation: ${error.detail}`,
      );
    if (error) {
      const isUnfit = !epoch.isPrepared && (error.reason in EXCUSES || error.reason === "FILE_VACUUMED");
      return (isUnfit || expected.includes(error.reason)) && this.abortAll();
    }
    const version = Number(reply.version);
    // Once its history is gone, an epoch is reported by a later version, which holds it too.
    const earlier = this.#run.table.observer.versions
      .slice(0, version)
      .find(({ names }) => names.includes(request.name));
    request.outcome = {
      kind: "acknowledged",
      version: (this.#run.mayVacuum && earlier?.number) || version,
      span: this.#run.table.observer.since(from),
    };
    this.#prepared.shift();
    this.#committed++;
    return true;
  }

  /** Every call may be repeated. One that is sent after the name has a new holder must be refused. */
  async #call(method: string, fields: object, { expected = [], ...more }: Expectation = {}): Promise<Answer> {
    const from = this.#run.table.observer.now;
    for (let tries = 1; ; tries++) {
      const wasFenced = method !== "openWriter" && !this.#isHolder;
      const sent = { ...fields, writer: this.#writer, fence: this.#fence };
      const answer = await this.#client.call(method, sent, {
        expected: [...expected, "WRITER_FENCED"],
        from,
        ...more,
      });
      if (wasFenced && answer.reply)
        this.#run.violations.push(`fence: ${method} took a call of a fenced ${this.#writer}`);
      if (!answer.error || !isTransient(answer.error) || tries === MAX_TRIES) return answer;
    }
  }
}

/** Takes a name over, deals with what it inherits, and sends a few epochs. It may vanish at any point. */
export async function holdWriter(client: Client): Promise<void> {
  const { run, random } = client;
  const writer = random.pick(run.scenario.writers);
  const holder = new Holder(client, writer);
  const prepare = () => holder.prepare((name) => random.pick(WRITERS[writer].makers)(run, random, name));
  const decide = () => (random.chance(0.15) ? holder.abortAll() : holder.commitAll());
  const steps = [() => holder.open(), decide, prepare, ...(random.chance(0.3) ? [prepare] : []), decide];
  for (const step of steps) {
    if (!(await step()) || random.chance(0.08)) return;
    await run.world.scheduler.sleep(
      random.below(random.pick(writer === "reader" ? [100, 500] : [10, 10, 300])),
    );
  }
}
