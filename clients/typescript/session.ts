import type { CallOptions } from "./calls.ts";
import { type Connection, type ConnectOptions, connect } from "./connection.ts";
import { type Clock, type Identity, persist, type RequestOptions, sendOnce, systemClock } from "./resend.ts";

export interface SessionOptions extends ConnectOptions {
  /** Shown in history, and to those who conflict with this client's writes. */
  readonly writer?: string | undefined;
  /** How long to resend while the server is away or busy. Default: 30 s. */
  readonly resendForMs?: number | undefined;
  /** The deadline of each try. Default: none. */
  readonly timeoutMs?: number | undefined;
  readonly clock?: Clock | undefined;
}

/** A connection, and the rules by which calls on it are sent again. */
export class Session {
  readonly rpc: Connection;
  readonly writer: string | undefined;
  readonly clock: Clock;
  readonly #options: SessionOptions;
  #hasAnswered = false;

  constructor(address: string, options: SessionOptions) {
    this.rpc = connect(address, options);
    this.writer = options.writer;
    this.clock = options.clock ?? systemClock;
    this.#options = options;
  }

  limits({ signal, timeoutMs = this.#options.timeoutMs }: CallOptions = {}): CallOptions {
    return { signal, timeoutMs };
  }

  /** For a call that is safe to repeat. Until the server has answered once, a wrong address fails at once. */
  async repeatable<Reply>(
    options: CallOptions,
    send: (limits: CallOptions) => Promise<Reply>,
  ): Promise<Reply> {
    const resendForMs = this.#options.resendForMs ?? (this.#hasAnswered ? undefined : 0);
    const reply = await persist({ resendForMs, clock: this.clock, signal: options.signal }, () =>
      send(this.limits(options)),
    );
    this.#hasAnswered = true;
    return reply;
  }

  /** A stream is started again only until its first message, so that no message is given twice. */
  async *stream<Reply>(
    options: CallOptions,
    start: (limits: CallOptions) => AsyncIterable<Reply>,
  ): AsyncGenerator<Reply> {
    const [first, rest] = await this.repeatable(options, async (limits) => {
      const replies = start(limits)[Symbol.asyncIterator]();
      return [await replies.next(), replies] as const;
    });
    try {
      for (let next = first; !next.done; next = await rest.next()) yield next.value;
    } finally {
      await rest.return?.();
    }
  }

  write<Reply>(
    options: RequestOptions & CallOptions,
    send: (identity: Identity, limits: CallOptions) => Promise<Reply>,
  ): Promise<Reply> {
    const { resendForMs } = this.#options;
    return sendOnce({ ...options, resendForMs, clock: this.clock }, (identity) =>
      send(identity, this.limits(options)),
    );
  }
}

/** Narrows a field that the server always sets. */
export function given<Value>(value: Value | undefined): Value {
  if (value === undefined) throw new Error("The server's reply lacks a field that it must have");
  return value;
}
