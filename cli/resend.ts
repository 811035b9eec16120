import { type Timestamp, timestampFromMs } from "@bufbuild/protobuf/wkt";
import { LakegateRpcError, type StatusCode } from "../clients/typescript/index.ts";
import { type Environment, sleep, systemEnvironment } from "../lib/environment.ts";
import { HintedError } from "./failure.ts";

const FIRST_DELAY_MS = 100;
const MAX_DELAY_MS = 2000;
/** After these, the write may have committed or not. */
const UNDECIDED: readonly StatusCode[] = [
  "UNAVAILABLE",
  "UNKNOWN",
  "CANCELLED",
  "DEADLINE_EXCEEDED",
  "INTERNAL",
];

export interface ResendOptions {
  readonly table: string;
  /** Default: a new one. */
  readonly requestId?: string | undefined;
  /** Seconds, from the first failure. */
  readonly resendFor: number;
  readonly signal?: AbortSignal;
}

/**
 * Sends a write under one request id until the server decides it, so that it commits at most once.
 * If the outcome stays unknown, the error says how to learn it.
 */
export async function sendOnce<Reply>(
  options: ResendOptions,
  send: (identity: { requestId: string; firstSentAt?: Timestamp }) => Promise<Reply>,
  environment: Environment = systemEnvironment,
): Promise<Reply> {
  const requestId = options.requestId || environment.uuid();
  const firstSentAt = timestampFromMs(environment.now());
  let giveUpAt: number | undefined;
  for (let delayMs = FIRST_DELAY_MS; ; delayMs = Math.min(2 * delayMs, MAX_DELAY_MS)) {
    try {
      return await send(giveUpAt === undefined ? { requestId } : { requestId, firstSentAt });
    } catch (error) {
      if (!(error instanceof LakegateRpcError)) throw error;
      if (!UNDECIDED.includes(error.code) && error.reason !== "REQUEST_EXPIRED") throw error;
      giveUpAt ??= environment.now() + options.resendFor * 1000;
      if (error.code !== "UNAVAILABLE" || environment.now() >= giveUpAt || options.signal?.aborted) {
        const hint = `The write may have committed. Ask with \`lakegate status ${options.table} ${requestId}\`.`;
        throw new HintedError(error, hint, { requestId });
      }
    }
    await sleep(environment, delayMs);
  }
}
