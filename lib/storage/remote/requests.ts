import { setTimeout as delay } from "node:timers/promises";
import { LakegateError } from "../../errors.ts";
import { codeOf } from "../failure.ts";
import type { Range } from "../storage.ts";

const MAX_TRIES = 6;
const FIRST_DELAY_MS = 25;
/** Together the pauses outlast the second for which a service may refuse to write one name again. */
const FIRST_BUSY_DELAY_MS = 100;
/** How long a connection may be silent. A transfer that moves may take any time. */
export const SILENCE_TIMEOUT_MS = 30_000;
/** The clients do not tell how a request's body moves, so it is given the time that this rate needs. */
const SLOWEST_BYTES_PER_MS = 100;
const BUSY_STATUSES = [408, 429, 500, 502, 503, 504];
const BROKEN_CONNECTION =
  /^(ECONN(RESET|REFUSED|ABORTED)|EPIPE|ETIMEDOUT|E(HOST|NET)UNREACH|EAI_AGAIN|ERR_STREAM_PREMATURE_CLOSE)$/;

/** Repeats an action a few times, with a growing pause. */
export async function repeating<Result>(
  isPassing: (error: unknown) => boolean,
  action: () => Promise<Result>,
  firstDelayMs = FIRST_DELAY_MS,
): Promise<Result> {
  for (let tries = 1; ; tries++) {
    try {
      return await action();
    } catch (error) {
      if (tries === MAX_TRIES || !isPassing(error)) throw error;
      await delay(firstDelayMs * 2 ** (tries - 1));
    }
  }
}

/** One try of a request. */
export interface Exchange {
  /** Fires when the service has been silent for too long. */
  readonly signal: AbortSignal;
  /** Reads a reply's body to its end. */
  receive(body: AsyncIterable<Uint8Array | string>): Promise<Buffer>;
}

/** Sends a request again if it is throttled, fails on the server, loses its connection or meets silence. */
export function persistently<Result>(
  statusOf: (error: unknown) => number | undefined,
  send: (exchange: Exchange) => Promise<Result>,
  sentBytes = 0,
): Promise<Result> {
  const isPassing = (error: unknown): boolean => mayPass(error, statusOf(error));
  return repeating(isPassing, () => watched(send, sentBytes), FIRST_BUSY_DELAY_MS);
}

export function mayPass(error: unknown, status = 0): boolean {
  return BUSY_STATUSES.includes(status) || isBrokenConnection(error);
}

export function isBrokenConnection(error: unknown): boolean {
  return BROKEN_CONNECTION.test(String(codeOf(error)));
}

/** Fails with `ETIMEDOUT` if the service falls silent. */
export async function watched<Result>(
  send: (exchange: Exchange) => Promise<Result>,
  sentBytes = 0,
): Promise<Result> {
  const silence = new AbortController();
  const { signal } = silence;
  const timer = setTimeout(() => silence.abort(), SILENCE_TIMEOUT_MS + sentBytes / SLOWEST_BYTES_PER_MS);
  const receive: Exchange["receive"] = async (body) => {
    const chunks: Uint8Array[] = [];
    for await (const chunk of body) {
      timer.refresh();
      chunks.push(typeof chunk === "string" ? Buffer.from(chunk) : chunk);
    }
    return Buffer.concat(chunks);
  };
  // Not all of a request heeds the signal: the wait for a credential does not.
  const timedOut = new Promise<never>((_, reject) => {
    signal.onabort = () => reject(Object.assign(new Error("it does not answer"), { code: "ETIMEDOUT" }));
  });
  try {
    return await Promise.race([timedOut, send({ signal, receive })]);
  } finally {
    clearTimeout(timer);
  }
}

export function rangeHeader({ offset, length }: Range): string {
  return `bytes=${offset}-${offset + length - 1}`;
}

/** An address from a variable. The text may hold a secret, so no part of it is repeated. */
export function httpUrlOf(variable: string, text: string): string {
  if (/^https?:\/\//i.test(text) && URL.canParse(text)) return text;
  throw new LakegateError("BAD_REQUEST", `${variable} is not an http:// or https:// URL`);
}
