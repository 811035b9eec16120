import { Queue } from "bullmq";
import { Counter } from "prom-client";
import { type Deferred, deferred, watching } from "../../deferred.ts";
import { type Environment, sleep } from "../../environment.ts";
import { fromErrorData, LakegateError } from "../../errors.ts";
import { addGauge } from "../../telemetry/gauges.ts";
import type { Logger } from "../../telemetry/logger.ts";
import type { Metrics } from "../../telemetry/metrics.ts";
import type { Tracing } from "../../telemetry/tracing.ts";
import { type Lane, laneOf, requestOf } from "../lanes.ts";
import type { TaskInput, TaskKind, TaskOutput, TaskRunner } from "../tasks.ts";
import { Overtaking } from "./overtaking.ts";
import type { RedisLink } from "./redis.ts";
import { repeat } from "./repeat.ts";
import { decodeReply, encodeInput, type Keys, keysOf, type Result, ticketFor } from "./wire.ts";

const CHECK_EVERY_MS = 500;
/** A task is given up after this many checks in a row that find it without a future. Its reply may be on the way. */
const MAX_BAD_CHECKS = 4;
/** The tasks of a coordinator that died are cancelled after this long. */
const INPUT_LIFE_MS = 30_000;
/** A task that brings down every rewriter that takes it must not go on for ever. */
const MAX_OFFERS = 3;
const BLOCK_SECONDS = 2;

export interface QueueRunnerOptions {
  readonly link: RedisLink;
  /** Runs the tasks while Redis is away, or no rewriter is alive. */
  readonly fallback: TaskRunner;
  readonly environment: Environment;
  readonly metrics: Metrics;
  readonly logger: Logger;
  readonly tracing: Tracing;
}

interface Offer {
  readonly lane: Lane;
  readonly outcome: Deferred<Result | "lost">;
  badChecks: number;
}

/** Hands tasks to rewriter processes. It trusts Redis with nothing: a task that goes missing runs again. */
export class QueueRunner implements TaskRunner {
  readonly #options: QueueRunnerOptions;
  readonly #keys: Keys;
  readonly #id: string;
  readonly #queues = new Map<Lane, Queue>();
  readonly #offers = new Map<string, Offer>();
  readonly #overtaking = { quick: new Overtaking(), slow: new Overtaking() };
  readonly #fallbacks: Counter;
  readonly #stopChecking: () => Promise<void>;
  #hasRewriters: boolean | undefined;
  #isClosed = false;

  constructor(options: QueueRunnerOptions) {
    const { link, environment, metrics } = options;
    this.#options = options;
    this.#keys = keysOf(link);
    this.#id = environment.uuid();
    this.#fallbacks = new Counter({
      name: "lakegate_task_fallbacks_total",
      help: "Tasks that this coordinator ran itself, for want of Redis or a rewriter",
      registers: [metrics.registry],
    });
    addGauge(metrics.registry, "rewriters_up", "1 if some rewriter takes tasks", () =>
      this.#hasRewriters ? 1 : 0,
    );
    this.#stopChecking = repeat(environment, CHECK_EVERY_MS, () => this.#check());
    void this.#receive();
  }

  async run<Kind extends TaskKind>(
    kind: Kind,
    input: TaskInput<Kind>,
    signal: AbortSignal,
  ): Promise<TaskOutput<Kind>> {
    for (
      let offers = 0;
      this.#options.link.isUp &&
      !this.#options.link.isRefused &&
      (this.#hasRewriters || (await this.#lookForRewriters()));
      offers++
    ) {
      if (offers === MAX_OFFERS) {
        throw new LakegateError("REWRITER_UNAVAILABLE", `a ${kind} task went missing ${offers} times`);
      }
      const lane = laneOf(kind, input);
      const outcome = await this.#overtaking[lane].during(requestOf(kind, signal), (goesFirst) =>
        this.#offer({ kind, lane, goesFirst }, encodeInput(input), signal),
      );
      if (outcome === "refused") break;
      if (outcome === "lost") continue;
      if ("error" in outcome) throw fromErrorData(outcome.error);
      return outcome.output as TaskOutput<Kind>;
    }
    this.#fallbacks.inc();
    return this.#options.fallback.run(kind, input, signal);
  }

  /** Call it before closing the link. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#stopChecking();
    for (const { outcome } of this.#offers.values()) {
      outcome.reject(new LakegateError("SHUTTING_DOWN", "the coordinator is stopping"));
    }
    for (const lane of this.#queues.keys()) this.#discardQueue(lane);
  }

  async #offer(
    { kind, lane, goesFirst }: { kind: TaskKind; lane: Lane; goesFirst: boolean },
    input: Buffer,
    signal: AbortSignal,
  ): Promise<Result | "lost" | "refused"> {
    signal.throwIfAborted();
    const { link, environment, tracing } = this.#options;
    const [id, outcome] = [environment.uuid(), deferred<Result | "lost" | "refused">()];
    this.#offers.set(id, { lane, outcome: outcome as Offer["outcome"], badChecks: 0 });
    const ticket = ticketFor(kind, this.#id, tracing.carrier());
    link.client
      .set(this.#keys.input(id), input, "PX", INPUT_LIFE_MS)
      .then(() =>
        this.#queue(lane).add(kind, ticket, {
          jobId: id,
          lifo: goesFirst,
          removeOnComplete: true,
          removeOnFail: true,
        }),
      )
      .catch((error: unknown) => {
        link.noteRefusal(error);
        this.#discardQueue(lane);
        outcome.resolve("refused");
      });
    try {
      return await watching(signal, outcome.promise, () => outcome.reject(signal.reason));
    } finally {
      this.#offers.delete(id);
      link.client.unlink(this.#keys.input(id)).catch(() => {});
    }
  }

  #queue(lane: Lane): Queue {
    const queue =
      this.#queues.get(lane) ??
      new Queue(lane, {
        connection: this.#options.link.client,
        prefix: this.#keys.queues,
        skipVersionCheck: true,
      }).on("error", () => {});
    this.#queues.set(lane, queue);
    return queue;
  }

  /** A queue whose first command failed never recovers, so one that has failed is not used again. */
  #discardQueue(lane: Lane): void {
    this.#queues
      .get(lane)
      ?.close()
      .catch(() => {});
    this.#queues.delete(lane);
  }

  async #lookForRewriters(): Promise<boolean> {
    const { link, logger } = this.#options;
    const hasRewriters = (await link.client.exists(this.#keys.rewriters).catch(() => 0)) === 1;
    if (hasRewriters !== this.#hasRewriters) {
      if (hasRewriters) logger.info("rewriters take the row work");
      else logger.warn("no rewriter of this warehouse is in reach, so row work runs in the coordinator");
    }
    this.#hasRewriters = hasRewriters;
    return hasRewriters;
  }

  async #check(): Promise<void> {
    const { client } = this.#options.link;
    const hasRewriters = await this.#lookForRewriters();
    const checks = [...this.#offers].map(async ([id, offer]) => {
      const found = await Promise.all([
        client.pexpire(this.#keys.input(id), INPUT_LIFE_MS),
        client.exists(this.#keys.job(offer.lane, id)),
      ]).catch(() => [0]);
      offer.badChecks = hasRewriters && found.every(Boolean) ? 0 : offer.badChecks + 1;
      if (offer.badChecks >= MAX_BAD_CHECKS) offer.outcome.resolve("lost");
    });
    await Promise.all(checks);
  }

  async #receive(): Promise<void> {
    const { link, environment } = this.#options;
    const client = link.patientClient({ socketTimeout: 3 * BLOCK_SECONDS * 1000 });
    while (!this.#isClosed) {
      try {
        const popped = await client.blpopBuffer(this.#keys.replies(this.#id), BLOCK_SECONDS);
        const reply = popped && decodeReply(popped[1]);
        if (reply) this.#offers.get(reply.id)?.outcome.resolve(reply.result);
      } catch (error) {
        link.noteRefusal(error);
        // Whatever reply was lost, the checks notice that its job is gone.
        if (!this.#isClosed) await sleep(environment, CHECK_EVERY_MS);
      }
    }
  }
}
