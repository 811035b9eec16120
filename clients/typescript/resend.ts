import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { type Timestamp, timestampFromDate } from "@bufbuild/protobuf/wkt";
import { LakegateRpcError, OutcomeUnknownError, type StatusCode } from "./error.ts";

export const DEFAULT_RESEND_FOR_MS = 30_000;
const FIRST_DELAY_MS = 50;
const MAX_DELAY_MS = 2000;

/** After these, the write may have committed or not. */
const UNDECIDED: readonly StatusCode[] = [
  "UNAVAILABLE",
  "UNKNOWN",
  "CANCELLED",
  "DEADLINE_EXCEEDED",
  "INTERNAL",
];
/** These refuse a try before its id is looked up, and so say nothing about an earlier try. */
const AT_THE_DOOR: readonly StatusCode[] = [
  "UNAUTHENTICATED",
  "PERMISSION_DENIED",
  "RESOURCE_EXHAUSTED",
  "NOT_FOUND",
  "UNIMPLEMENTED",
];

/** So do these: a table that cannot be opened cannot be asked for an id. */
const UNOPENED = ["TABLE_REPLACED", "TABLE_CORRUPT", "TABLE_DIVERGED", "UNSUPPORTED_FEATURE"];

/** Time and chance, which a test may replace. */
export interface Clock {
  now(): number;
  /** Ends early, without an error, when the signal is aborted. */
  sleep(delayMs: number, signal?: AbortSignal): Promise<void>;
  random(): number;
  uuid(): string;
}

export const systemClock: Clock = {
  now: Date.now,
  sleep: (delayMs, signal) => setTimeout(delayMs, undefined, { signal }).catch(() => {}),
  random: Math.random,
  uuid: randomUUID,
};

export interface ResendOptions {
  /** How long to go on, from the first failure. Default: 30 s. */
  readonly resendForMs?: number | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly clock?: Clock | undefined;
}

export interface RequestOptions {
  /** Makes the write safe to repeat, from another process too. Default: a new id. */
  readonly requestId?: string | undefined;
  /** When an earlier process first sent this id, if one did. */
  readonly firstSentAt?: Date | undefined;
}

/** The fields that make a write safe to send again. */
export interface Identity {
  readonly requestId: string;
  readonly firstSentAt: Timestamp | undefined;
}

/** The wait after this many failures. Chance keeps callers that failed together from returning together. */
export function backoffMs(failures: number, clock: Clock): number {
  return Math.min(FIRST_DELAY_MS * 2 ** (failures - 1), MAX_DELAY_MS) * (0.5 + clock.random() / 2);
}

/** Repeats a call that is safe to repeat, while the server is away or busy. */
export async function persist<Reply>(options: ResendOptions, send: () => Promise<Reply>): Promise<Reply> {
  const { resendForMs = DEFAULT_RESEND_FOR_MS, signal, clock = systemClock } = options;
  let giveUpAt: number | undefined;
  for (let failures = 1; ; failures++) {
    try {
      return await send();
    } catch (error) {
      if (!(error instanceof LakegateRpcError)) throw error;
      if (error.code !== "UNAVAILABLE" && error.reason !== "QUEUE_FULL") throw error;
      const delayMs = Math.max(backoffMs(failures, clock), error.retryDelayMs ?? 0);
      giveUpAt ??= clock.now() + resendForMs;
      if (clock.now() + delayMs > giveUpAt) throw error;
      await clock.sleep(delayMs, signal);
      if (signal?.aborted) throw error;
    }
  }
}

/**
 * Sends a write under one request id until the server decides it, so that it commits at most once.
 * If that never happens, it throws an `OutcomeUnknownError`.
 */
export async function sendOnce<Reply>(
  options: ResendOptions & RequestOptions,
  send: (identity: Identity) => Promise<Reply>,
): Promise<Reply> {
  const { clock = systemClock } = options;
  const requestId = options.requestId || clock.uuid();
  const firstSentAt = options.firstSentAt ?? new Date(clock.now());
  let doubt: LakegateRpcError | undefined;
  const sendAndWatch = () => {
    const isResend = doubt !== undefined || options.firstSentAt !== undefined;
    return send({ requestId, firstSentAt: isResend ? timestampFromDate(firstSentAt) : undefined }).catch(
      (error) => {
        if (
          error instanceof LakegateRpcError &&
          (UNDECIDED.includes(error.code) || error.reason === "REQUEST_EXPIRED")
        ) {
          doubt = error;
        }
        throw error;
      },
    );
  };
  try {
    return await persist(options, sendAndWatch);
  } catch (error) {
    if (!doubt) throw error;
    if (!(error instanceof LakegateRpcError)) throw new OutcomeUnknownError(doubt, requestId, firstSentAt);
    const isDecided =
      error !== doubt && !AT_THE_DOOR.includes(error.code) && !UNOPENED.includes(error.reason);
    throw isDecided ? error : new OutcomeUnknownError(error, requestId, firstSentAt);
  }
}
