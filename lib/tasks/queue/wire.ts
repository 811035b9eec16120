import { deserialize, serialize } from "node:v8";
import { type ErrorData, LakegateError } from "../../errors.ts";
import type { Carrier } from "../../telemetry/tracing.ts";
import type { Lane } from "../lanes.ts";
import type { TaskKind } from "../tasks.ts";
import type { RedisLink } from "./redis.ts";

const FORMAT_VERSION = 6;

/**
 * What BullMQ holds of a task. The input is under a key of its own, since it is binary, and since that key
 * stands for the coordinator's wish: once it is gone, the task is cancelled.
 */
export interface Ticket {
  readonly formatVersion: number;
  readonly kind: TaskKind;
  /** The coordinator that waits. */
  readonly replyTo: string;
  readonly trace: Carrier;
}

export type Result = { readonly output: unknown } | { readonly error: ErrorData };

export function ticketFor(kind: TaskKind, replyTo: string, trace: Carrier): Ticket {
  return { formatVersion: FORMAT_VERSION, kind, replyTo, trace };
}

export function decodeInput({ formatVersion }: Ticket, bytes: Uint8Array): unknown {
  if (formatVersion === FORMAT_VERSION) return deserialize(bytes);
  throw new LakegateError(
    "REWRITER_UNAVAILABLE",
    `this rewriter cannot read tasks of format ${formatVersion}`,
  );
}

/** V8's format can change with Node's major version, so a cluster runs one. */
export function encodeInput(input: unknown): Buffer {
  return serialize(input);
}

export function encodeReply(id: string, result: Result): Buffer {
  return serialize({ formatVersion: FORMAT_VERSION, id, result });
}

export function decodeReply(bytes: Uint8Array): { id: string; result: Result } {
  return deserialize(bytes);
}

/** Where things are in Redis. */
export function keysOf({ prefix }: RedisLink) {
  return {
    queues: `${prefix}:queue`,
    job: (lane: Lane, id: string) => `${prefix}:queue:${lane}:${id}`,
    waitingJobs: (lane: Lane) => `${prefix}:queue:${lane}:wait`,
    input: (id: string) => `${prefix}:input:${id}`,
    replies: (coordinator: string) => `${prefix}:replies:${coordinator}`,
    /** It exists while some rewriter is alive. */
    rewriters: `${prefix}:rewriters`,
  };
}

export type Keys = ReturnType<typeof keysOf>;

/** The tasks of every coordinator that no rewriter has taken yet. None while Redis is away. */
export function sharedBacklog(link: RedisLink): { waiting(lane: Lane): Promise<number> } {
  return { waiting: (lane) => link.client.llen(keysOf(link).waitingJobs(lane)).catch(() => 0) };
}
