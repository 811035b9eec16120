/** A place in a trace as W3C headers, which is how it travels between processes. */
export type Carrier = Readonly<Record<string, string>>;
export type Attributes = Readonly<Record<string, string | number | undefined>>;

const CARRIER_HEADERS = ["traceparent", "tracestate"] as const;

export interface SpanOptions {
  readonly kind: "server" | "client" | "producer" | "consumer" | "internal";
  readonly attributes?: Attributes;
  /** Default: the current span. An empty one starts a new trace. */
  readonly parent?: Carrier;
}

/** All that Lakegate needs of OpenTelemetry, so that it is loaded only when traces have somewhere to go. */
export interface Tracing {
  /** A failure is recorded by its reason alone: a message may quote rows. */
  span<Result>(name: string, options: SpanOptions, work: () => Promise<Result>): Promise<Result>;
  /** Adds to the current span. */
  annotate(attributes: Attributes): void;
  carrier(): Carrier;
  /** The current span's ids, as fields of a log line. */
  logFields(): object;
  /** Sends the spans that still wait. */
  close(): Promise<void>;
}

export const NO_TRACING: Tracing = {
  span: (_name, _options, work) => work(),
  annotate: () => {},
  carrier: () => ({}),
  logFields: () => ({}),
  close: async () => {},
};

export function carrierOf(header: (name: string) => unknown): Carrier {
  const carrier: Record<string, string> = {};
  for (const name of CARRIER_HEADERS) {
    const value = header(name);
    if (typeof value === "string") carrier[name] = value;
  }
  return carrier;
}
