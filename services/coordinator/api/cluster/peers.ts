import type { DescMethod } from "@bufbuild/protobuf";
import { Counter } from "prom-client";
import type { Tls } from "../../../../lib/config/tls.ts";
import { messageOf } from "../../../../lib/errors.ts";
import type { Tracing } from "../../../../lib/telemetry/tracing.ts";
import type { Context } from "../../engine/context.ts";
import type { Rpc } from "../handlers.ts";
import { Peer } from "./peer.ts";
import { isDeclined, ReplyLost } from "./protocol.ts";

const OUTCOMES = ["answered", "unreachable", "lost"] as const;
/** Addresses come and go with pods, and a connection to a dead one would be retried for ever. */
const FORGET_AFTER_MS = 60_000;
/** An owner that declined a call is left alone for this long, so that uploads, too, get served. */
const SHUN_MS = 10_000;

interface Known {
  readonly peer: Peer;
  usedMs: number;
  shunnedUntilMs: number;
  isDown: boolean;
}

/** The other coordinators, by address. */
export class Peers {
  readonly #context: Context;
  readonly #options: { clusterId: string; tls: Tls | undefined; tracing: Tracing };
  readonly #known = new Map<string, Known>();
  readonly #forwarded: Counter<"outcome">;

  constructor(context: Context, options: { clusterId: string; tls: Tls | undefined; tracing: Tracing }) {
    this.#context = context;
    this.#options = options;
    this.#forwarded = new Counter({
      name: "lakegate_forwarded_total",
      help: "Calls for tables that another coordinator owns",
      labelNames: ["outcome"],
      registers: [context.metrics.registry],
    });
    for (const outcome of OUTCOMES) this.#forwarded.inc({ outcome }, 0);
  }

  async isReachable(address: string): Promise<boolean> {
    const known = this.#get(address);
    const isUp = known.usedMs >= known.shunnedUntilMs && (await known.peer.isReachable());
    if (!isUp) this.#forwarded.inc({ outcome: "unreachable" });
    if (!isUp && !known.isDown) {
      this.#context.logger.warn(
        { owner: address },
        "an owner is out of reach, so its tables are served here",
      );
    }
    known.isDown = !isUp;
    return isUp;
  }

  async *call(
    address: string,
    method: DescMethod,
    requests: Iterable<object> | AsyncIterable<object>,
    rpc: Rpc,
  ): AsyncIterable<object> {
    const known = this.#get(address);
    let outcome: (typeof OUTCOMES)[number] = "answered";
    try {
      yield* known.peer.call(method, requests, rpc, this.#options.tracing.carrier());
    } catch (error) {
      if (error instanceof ReplyLost) outcome = "lost";
      if (isDeclined(error)) {
        outcome = "unreachable";
        known.shunnedUntilMs = this.#context.environment.now() + SHUN_MS;
        this.#context.logger.warn({ owner: address }, messageOf(error));
      }
      throw error;
    } finally {
      this.#forwarded.inc({ outcome });
    }
  }

  close(): void {
    for (const { peer } of this.#known.values()) peer.close();
    this.#known.clear();
  }

  #get(address: string): Known {
    const usedMs = this.#context.environment.now();
    for (const [other, known] of this.#known) {
      if (other === address || usedMs - known.usedMs < FORGET_AFTER_MS) continue;
      known.peer.close();
      this.#known.delete(other);
    }
    const { clusterId, tls } = this.#options;
    const known = this.#known.get(address) ?? {
      peer: new Peer(address, clusterId, tls),
      usedMs,
      shunnedUntilMs: 0,
      isDown: false,
    };
    known.usedMs = usedMs;
    this.#known.set(address, known);
    return known;
  }
}
