import { constants, type Http2Stream } from "node:http2";
import type { Writable } from "node:stream";
import { LIMITS } from "../../../lib/config/limits.ts";
import { deferred, watching } from "../../../lib/deferred.ts";
import type { Environment } from "../../../lib/environment.ts";
import { LakegateError, present } from "../../../lib/errors.ts";

/** What a stream holds besides its message. It keeps the number of idle streams far below a table's limit on requests. */
const STREAM_BYTES = 256 * 1024;
/** A caller that has taken a message this recently is only slow, and never makes room for others. */
const MIN_STALL_MS = 5_000;
/** Node fires a longer timer at once. */
const MAX_TIMER_SECONDS = 2_000_000;

interface Unread {
  readonly sinceMs: number;
  readonly bytes: number;
  drop(): void;
}

/**
 * The streamed replies that wait for their callers, one for each stream. A stream whose caller stops reading ends with
 * `STREAM_IDLE`. That status can only follow the message, so where memory is short the stream is reset instead.
 */
export class Outbox {
  readonly #environment: Environment;
  readonly #idleSeconds: number;
  /** Oldest first. */
  readonly #unread = new Set<Unread>();
  #bytes = 0;

  constructor(environment: Environment, idleSeconds: number) {
    this.#environment = environment;
    this.#idleSeconds = Math.min(idleSeconds, MAX_TIMER_SECONDS);
  }

  get waitingCount(): number {
    return this.#unread.size;
  }

  /** Resolves once the message has left, or `call` is aborted. It is not `async`, which would hold on to `message`. */
  send(stream: Writable, message: Buffer, call: AbortController): Promise<void> {
    const transport = transportOf(stream);
    const sent = deferred();
    const giveUp = (detail: string): void => call.abort(new LakegateError("STREAM_IDLE", detail));
    const stopTimer = this.#environment.after(this.#idleSeconds * 1000, () =>
      giveUp(
        `the caller read no reply for ${this.#idleSeconds} s, which is the server's --stream-idle-seconds`,
      ),
    );
    const forget = (): void => {
      if (this.#unread.delete(unread)) this.#bytes -= unread.bytes;
      transport.off("close", forget);
      stopTimer();
    };
    const unread: Unread = {
      sinceMs: this.#environment.now(),
      bytes: message.length + STREAM_BYTES,
      drop() {
        forget();
        giveUp("the caller stopped reading, and other streams need the memory");
        transport.close(constants.NGHTTP2_ENHANCE_YOUR_CALM);
      },
    };
    this.#unread.add(unread);
    this.#bytes += unread.bytes;
    if (transport.destroyed) forget();
    else transport.on("close", forget);
    stream.write(message, () => {
      forget();
      sent.resolve();
    });
    this.#makeRoom();
    return watching(call.signal, sent.promise, sent.resolve);
  }

  #makeRoom(): void {
    for (const unread of this.#unread) {
      if (this.#bytes <= LIMITS.unreadBytes || this.#environment.now() - unread.sinceMs < MIN_STALL_MS)
        return;
      unread.drop();
    }
  }
}

/** grpc-js has no public way to reset a stream from the server's side. */
function transportOf(stream: Writable): Http2Stream {
  return present((stream as { call?: { stream?: Http2Stream } }).call?.stream, "an HTTP/2 stream for a call");
}
