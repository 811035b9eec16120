/** A schema of Kafka Connect for each column. */
export type Columns = Record<string, object>;

export const plain = (type: string) => ({ type, optional: true });
export const named = (type: string, name: string, more = {}) => ({ ...plain(type), name, ...more });
export const time = (type: string, name: string) => named(type, `io.debezium.time.${name}`);
export const decimal = (precision: number, scale: number) =>
  named("bytes", "org.apache.kafka.connect.data.Decimal", {
    parameters: { scale: String(scale), "connect.decimal.precision": String(precision) },
  });

export const UNAVAILABLE = "__debezium_unavailable_value";

interface More {
  readonly before?: object;
  readonly columns?: Columns | undefined;
  /** The events of one change of key share it. */
  readonly lsn?: number;
  readonly source?: object;
}

let lastLsn = 1_000_000;

/** An event's JSON. `row` is a delete's `before`, and otherwise `after`. A bigint is written as a number. */
export function event(
  op: string,
  row: object | null = null,
  { before, columns, lsn = ++lastLsn, source }: More = {},
): string {
  const payload = {
    before: op === "d" ? row : (before ?? null),
    after: op === "d" ? null : row,
    source: { connector: "postgresql", db: "shop", schema: "public", table: "orders", lsn, ...source },
    op,
    ts_ms: 1_700_000_000_000,
  };
  const fields = Object.entries(columns ?? {}).map(([field, schema]) => ({ ...schema, field }));
  const schema = {
    type: "struct",
    fields: ["before", "after"].map((field) => ({ type: "struct", fields, field })),
  };
  return JSON.stringify(columns ? { schema, payload } : payload, (_, value) =>
    typeof value === "bigint" ? `bigint:${value}` : value,
  ).replace(/"bigint:(-?\d+)"/g, "$1");
}

/** What PostgreSQL's connector sends when an update changes the key. */
export function keyChange(from: object, to: object): string[] {
  const lsn = ++lastLsn;
  return [event("d", from, { lsn }), "null", event("c", to, { lsn })];
}
