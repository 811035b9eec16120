import { LosslessNumber, parse } from "lossless-json";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { messageOf, type Reason } from "../../../../lib/errors.ts";

// The outside of a change event, as Kafka Connect's JSON converter writes it.

export type Json = null | boolean | string | LosslessNumber | Json[] | JsonObject;
export interface JsonObject {
  [name: string]: Json;
}

/** A schema of Kafka Connect. `name` is the semantic type, and `field` a member's name. */
export interface ConnectSchema {
  readonly type: string;
  readonly name?: string | undefined;
  readonly field?: string | undefined;
  readonly parameters?: Readonly<Record<string, unknown>> | undefined;
  readonly fields?: readonly ConnectSchema[] | undefined;
  readonly items?: ConnectSchema | undefined;
  readonly keys?: ConnectSchema | undefined;
  readonly values?: ConnectSchema | undefined;
}

const connectSchema: z.ZodType<ConnectSchema> = z.lazy(() =>
  z.object({
    type: z.string(),
    name: z.string().optional(),
    field: z.string().optional(),
    parameters: z.record(z.string(), z.unknown()).optional(),
    fields: z.array(connectSchema).optional(),
    items: connectSchema.optional(),
    keys: connectSchema.optional(),
    values: connectSchema.optional(),
  }),
);

/** What is wrong with an event. Its message holds no value of a row; `value` may. */
export class Refusal extends Error {
  readonly reason: Reason;
  readonly value: string | undefined;
  column: string | undefined;

  constructor(reason: Reason, problem: string, value?: string) {
    super(problem);
    this.reason = reason;
    this.value = value;
  }
}

/** The schema of each column, by its name in the events. */
export type RowSchema = ReadonlyMap<string, ConnectSchema>;

export interface ChangeEvent {
  readonly operation: "c" | "u" | "r" | "d" | "t";
  readonly before: JsonObject | undefined;
  readonly after: JsonObject | undefined;
  readonly source: JsonObject;
  readonly schema: RowSchema | undefined;
}

const MAX_SCHEMAS = 16;
const SCHEMA_FIRST = /^\s*\{\s*"schema"\s*:/;
const PAYLOAD = /,\s*"payload"\s*:/;

export function isObject(json: Json | undefined): json is JsonObject {
  return (
    typeof json === "object" && json !== null && !Array.isArray(json) && !(json instanceof LosslessNumber)
  );
}

export class EventReader {
  /** By their text. The schema is most of each event, and rarely changes. */
  readonly #schemas = new LRUCache<string, { schema: RowSchema | undefined }>({ max: MAX_SCHEMAS });

  /** Undefined for whatever changes no row: a tombstone, a heartbeat, a transaction's marker, a message, DDL. */
  read(text: string): ChangeEvent | undefined {
    const { payload, schema } = this.#unwrap(text);
    if (payload === null) return undefined;
    if (!isObject(payload)) throw notAnEvent("it is no JSON object");
    const { op: operation, source } = payload;
    if (operation === "m" || (operation === undefined && isNotice(payload))) return undefined;
    if (operation === undefined)
      throw notAnEvent(
        "it has no op; send the messages' values, without their keys and without ExtractNewRecordState",
      );
    if (operation !== "c" && operation !== "u" && operation !== "r" && operation !== "d" && operation !== "t")
      throw notAnEvent('its op is none of "c", "u", "r", "d", "t" and "m"');
    const [before, after] = [rowIn(payload, "before"), rowIn(payload, "after")];
    return { operation, before, after, source: isObject(source) ? source : {}, schema };
  }

  #unwrap(text: string): { payload: Json; schema?: RowSchema | undefined } {
    if (text.trim() === "") return { payload: null };
    const end = SCHEMA_FIRST.test(text) ? text.search(PAYLOAD) : -1;
    const known = end > 0 ? this.#schemas.get(text.slice(0, end)) : undefined;
    const json = parseJson(known ? `{${text.slice(end + 1)}` : text);
    if (!isObject(json) || json.payload === undefined || json.op !== undefined) return { payload: json };
    const schema = known ? known.schema : rowSchemaOf(json.schema);
    if (!known && end > 0 && isJson(`${text.slice(0, end)}}`))
      this.#schemas.set(text.slice(0, end), { schema });
    return { payload: json.payload, schema };
  }
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function parseJson(text: string): Json {
  try {
    return parse(text) as Json;
  } catch (error) {
    throw new Refusal("BAD_REQUEST", "it is not JSON", messageOf(error));
  }
}

function notAnEvent(why: string): Refusal {
  return new Refusal("BAD_REQUEST", `it is not a Debezium change event: ${why}`);
}

function isNotice(payload: JsonObject): boolean {
  const names = Object.keys(payload);
  const isHeartbeat = names.length > 0 && names.every((name) => /^ts_[mun]s$/.test(name));
  const isMarker = (payload.status === "BEGIN" || payload.status === "END") && "event_count" in payload;
  return isHeartbeat || isMarker || ("ddl" in payload && "source" in payload);
}

function rowIn(payload: JsonObject, name: "before" | "after"): JsonObject | undefined {
  const row = payload[name] ?? undefined;
  if (row === undefined || isObject(row)) return row;
  throw notAnEvent(`its ${name} is no object; the documents of MongoDB's connector are not supported`);
}

function rowSchemaOf(json: Json | undefined): RowSchema | undefined {
  if (json === undefined || json === null) return undefined;
  const { data, error } = connectSchema.safeParse(json);
  if (error)
    throw notAnEvent(`its schema is not one of Kafka Connect, at ${error.issues[0]?.path.join(".")}`);
  const rows = (data.fields ?? []).filter(({ field }) => field === "before" || field === "after");
  return membersOf({ type: "struct", fields: rows.flatMap(({ fields = [] }) => fields) });
}

export function membersOf({ fields = [] }: ConnectSchema): RowSchema {
  return new Map(fields.map((member) => [member.field ?? "", member]));
}
