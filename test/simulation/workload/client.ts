import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { EXCUSES } from "../checker/excuses.ts";
import type { Answer, Intent, Moment, Outcome, Refusal, Request, Span } from "../checker/history.ts";
import type { Run } from "../run.ts";
import type { Random } from "../world/random.ts";
import { NO_ANSWER, type Replica } from "../world/replica.ts";
import type { Write } from "./statements.ts";

/** After these, the try may have committed, or may yet. */
const IN_DOUBT = ["OUTCOME_UNKNOWN", "NO_ANSWER", "CANCELLED", "REQUEST_EXPIRED"];
/** The answer to a resend when an earlier one was refused, and that reply was lost. */
const REFUSED_BEFORE = "CONCURRENT_TRANSACTION";
const MAX_TRIES = 4;
const [COMMITTED, NOT_COMMITTED] = [1, 2];

function isInDoubt({ reason }: Refusal): boolean {
  return IN_DOUBT.includes(reason);
}

/** Whether it says nothing about the request itself, so that sending it again makes sense. */
export function isTransient(refusal: Refusal): boolean {
  return isInDoubt(refusal) || refusal.status === "UNAVAILABLE";
}

/** What a request asks of one table. */
interface Part {
  readonly run: Run;
  readonly intent: Intent | undefined;
  readonly from: Moment;
}

/** What makes a refusal a proper answer. */
export interface Expectation {
  readonly expected?: readonly string[];
  readonly intent?: Intent | undefined;
  /** When an earlier try was sent. */
  readonly from?: Moment;
  /** The method whose refusals it may get. */
  readonly judgedAs?: string;
  /** A refusal that names this part's table is about that part. */
  readonly partner?: Part | undefined;
}

/** A caller. It keeps to one replica until that lets it down, so several replicas often own the table at once. */
export class Client {
  readonly run: Run;
  readonly random: Random;
  replica: Replica;

  constructor(run: Run, random: Random) {
    this.run = run;
    this.random = random;
    this.replica = random.pick(run.replicas);
  }

  /** One try. An error must be one of `expected`, be due to a fault, or be borne out by the table's log. */
  async call(
    method: string,
    fields: object,
    {
      expected = [],
      intent,
      from = this.run.table.observer.now,
      judgedAs = method,
      partner,
    }: Expectation = {},
  ): Promise<Answer> {
    const { run } = this;
    const { scheduler } = run.world;
    const wasCalm = run.world.isCalm;
    const label = (fields as { writer?: string }).writer ?? "";
    scheduler.note(() => `> ${method} ${label} ${describe(fields)}`);
    const answer = await this.#send(method, { table: run.table.name, ...fields });
    const { error, reply } = answer;
    scheduler.note(
      () =>
        `< ${method} ${label} ${error ? `${error.reason} ${error.detail.split("\n")[0]}` : describe(reply)}`,
    );
    run.count(
      `${method} ${error?.reason ?? (reply.rebased ? "rebased" : reply.replayed ? "replayed" : "ok")}`,
    );
    if (!error) return answer;

    // The row tier also fails when a vacuum has taken a winner's files.
    const isDueToFault = isTransient(error) || (error.metadata.fallback !== undefined && !run.mayVacuum);
    const mayBeFault = !wasCalm && run.world.injected.size > 0;
    const isExpected = isDueToFault ? mayBeFault : expected.includes(error.reason);
    const blamed =
      partner && partner.run.table.name === error.metadata.table ? partner : { run, intent, from };
    if (!isExpected && error.reason in EXCUSES)
      blamed.run.refused.push({
        method: judgedAs,
        label,
        refusal: error,
        intent: blamed.intent,
        span: blamed.run.table.observer.since(blamed.from),
      });
    else if (!isExpected)
      run.violations.push(`needless: ${method} ${label} failed with ${error.reason}: ${error.detail}`);
    if (isTransient(error)) this.replica = this.random.pick(run.replicas);
    return answer;
  }

  /** Sends a write, and again under the same id while its outcome is open. Records how it ended. */
  async write(
    { method, fields, intent, partner }: Write,
    refusals: readonly string[] = [],
  ): Promise<Outcome> {
    const { run, random } = this;
    const name = run.newName(method);
    const parts = [{ run, intent }, ...(partner ? [partner] : [])].map((part) => {
      const request: Request = { name, intent: part.intent, outcome: { kind: "unknown" } };
      part.run.requests.set(name, request);
      return { ...part, request, from: part.run.table.observer.now };
    });
    if (partner) run.across.names.push(name);
    const [{ request, from }] = parts;
    const requestId = random.chance(0.85) ? name : "";
    const firstSentAt = timestampFromMs(run.world.scheduler.nowMs);
    const hasRead = parts.some((part) => part.intent.read !== undefined);
    const reasons = [...refusals, ...run.refusalsOf(method, hasRead)];
    let isOpen = false;
    for (let tries = 1; tries <= (requestId ? MAX_TRIES : 1); tries++) {
      // A prompt resend runs beside the try before it.
      if (tries > 1) await run.world.scheduler.sleep(random.below(random.pick([2, 200])));
      const sent = { ...fields, requestId, writer: name, ...(tries > 1 && { firstSentAt }) };
      const expected = isOpen ? [...reasons, REFUSED_BEFORE] : reasons;
      const { reply, error } = await this.call(method, sent, { expected, intent, from, partner: parts[1] });
      isOpen = error !== undefined && (isInDoubt(error) || (isOpen && isTransient(error)));
      for (const [index, part] of parts.entries()) {
        const { name: table, observer } = part.run.table;
        const span = observer.since(part.from);
        if (!error)
          part.request.outcome = acknowledgement(reply.tables?.[index] ?? reply, method, tries, span);
        else if (isOpen) part.request.outcome = { kind: "unknown" };
        else {
          const isElsewhere = partner !== undefined && (error.metadata.table ?? table) !== table;
          const refusal = isElsewhere ? { ...error, reason: `${error.reason} elsewhere` } : error;
          part.request.outcome = { kind: "refused", refusal, span };
        }
      }
      if (!error || !isTransient(error)) break;
    }
    if (requestId && request.outcome.kind === "unknown") await this.#askAfter(request, firstSentAt, from);
    return request.outcome;
  }

  /** To hear that it committed is as good as an acknowledgement. */
  async #askAfter(request: Request, firstSentAt: object, from: Moment): Promise<void> {
    const { table, violations } = this.run;
    const place = table.observer.versions.find(({ names }) => names.includes(request.name));
    const { reply } = await this.call("getCommitStatus", { requestId: request.name, firstSentAt });
    if (reply?.state === COMMITTED)
      request.outcome = {
        kind: "acknowledged",
        version: Number(reply.version),
        span: table.observer.since(from),
      };
    if (reply?.state === NOT_COMMITTED && place)
      violations.push(
        `once: ${request.name} is in version ${place.number}, but is said not to have committed`,
      );
  }

  #send(method: string, fields: object): Promise<Answer> {
    const { run, random } = this;
    const { world } = run;
    const cancel = new AbortController();
    return new Promise((resolve) => {
      let stopTimer = () => {};
      if (run.world.isStormy && random.chance(run.scenario.hangUpRate)) {
        // A deadline reaches the coordinator at once. It may learn of a broken connection only much later.
        const noticeMs = random.chance(0.5) ? 0 : world.longDelay();
        stopTimer = world.scheduler.after(random.below(random.pick([20, 100, 2_000])), () => {
          world.noteFault("hang-up");
          if (noticeMs === 0) cancel.abort();
          else world.scheduler.after(noticeMs, () => cancel.abort());
          resolve(NO_ANSWER);
        });
      }
      this.replica.call(method, fields, cancel.signal).then((answer) => {
        stopTimer();
        world.scheduler.after(world.latency(), () => resolve(answer));
      });
    });
  }
}

function acknowledgement(reply: Answer["reply"], method: string, tries: number, span: Span): Outcome {
  // A replayed alteration describes the table as it is by then.
  const version =
    method !== "alterTable" ? Number(reply.version) : tries === 1 ? Number(reply.table.version) : undefined;
  return { kind: "acknowledged", version, span, counts: countsIn(reply, method) };
}

function countsIn({ rowsInserted, rowsUpdated, rowsDeleted }: Record<string, bigint>, method: string) {
  if (["commit", "restore", "alterTable"].includes(method)) return undefined;
  return {
    rowsInserted: Number(rowsInserted),
    rowsUpdated: Number(rowsUpdated),
    rowsDeleted: Number(rowsDeleted),
  };
}

function describe(message: object): string {
  return JSON.stringify(message, (key, value) => {
    if (
      ["source", "statistics", "text", "firstSentAt", "writer"].includes(key) ||
      value === false ||
      value === 0n
    )
      return undefined;
    return typeof value === "bigint" ? Number(value) : value;
  });
}
