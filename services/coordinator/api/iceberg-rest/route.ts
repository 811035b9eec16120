import { z } from "zod";
import { LakegateError } from "../../../../lib/errors.ts";
import { checkJson } from "../../../../lib/iceberg/metadata/json.ts";
import type { Caller } from "../auth/caller.ts";

export interface RestCall {
  readonly caller: Caller;
  /** The levels of the namespace in the path; empty if it names none. */
  readonly levels: readonly string[];
  /** Those, and the name of the table in the path. */
  readonly identifier: readonly string[];
  readonly query: Readonly<Record<string, string | undefined>>;
  /** With 64-bit numbers intact. */
  readonly body: unknown;
  /** The ETag of what the client holds already. */
  readonly knownTag: string | undefined;
}

export interface Answer {
  readonly status: number;
  /** JSON. */
  readonly text?: string | undefined;
  /** Set when `text` is a stored table's metadata. */
  readonly tag?: string | undefined;
}

export interface Route {
  /** In a cluster, the table's owner serves it. */
  readonly isCommit?: true;
  readonly method: "GET" | "HEAD" | "POST" | "DELETE";
  /** After `/v1/{prefix}`, as the protocol spells it. */
  readonly path: string;
  /** Checks the caller's rights first. */
  handle(call: RestCall): Promise<Answer>;
  /** Answers a repeated request with the table as it is now, which spares storing its metadata. */
  replay?(call: RestCall): Promise<Answer>;
}

export const NO_CONTENT: Answer = { status: 204 };

export const identifierShape = z
  .object({ namespace: z.array(z.string()), name: z.string() })
  .transform(({ namespace, name }) => [...namespace, name]);

const DEFAULT_PAGE_SIZE = 1_000;

export function ok(json: object): Answer {
  return { status: 200, text: JSON.stringify(json) };
}

export function bodyOf<Shape extends z.ZodType>({ body }: RestCall, shape: Shape): z.output<Shape> {
  return checkJson(shape, body, "BAD_REQUEST", "the request");
}

/** Some clients escape the separator twice. */
export function splitLevels(text: string | undefined): string[] {
  return text ? text.replaceAll(/%1f/gi, "\u001f").split("\u001f") : [];
}

/** The page that the query asks for, of sorted names. Without `pageToken`, the protocol wants them all. */
export function pageOf(names: readonly string[], { pageToken, pageSize }: RestCall["query"]) {
  if (pageSize !== undefined && !/^[1-9]\d{0,8}$/.test(pageSize)) {
    throw new LakegateError("BAD_REQUEST", `pageSize is ${pageSize}; it must be a positive whole number`);
  }
  const size = pageToken === undefined ? Infinity : Number(pageSize ?? DEFAULT_PAGE_SIZE);
  const after = Buffer.from(pageToken ?? "", "base64url").toString();
  const rest = names.filter((name) => name > after);
  const last = rest.length > size ? rest[size - 1] : undefined;
  return {
    page: rest.slice(0, size),
    token: last === undefined ? null : Buffer.from(last).toString("base64url"),
  };
}
