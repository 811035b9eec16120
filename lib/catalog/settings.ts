import { LakegateError } from "../errors.ts";
import type { Variables } from "../storage/remote/store.ts";
import { CATALOG_NAME } from "./catalogs.ts";

const OAUTH = ["token", "credential", "oauth2-server-uri", "scope"];
/** By kind: how its URL starts, and its options. */
const KINDS = {
  glue: { starts: /^glue:\/\/[a-z0-9-]+\/?$/, example: "glue://REGION", options: ["catalog-id"] },
  hive: { starts: /^thrift:\/\/[^/@]+\/?$/, example: "thrift://HOST:PORT", options: ["tls", "user"] },
  rest: {
    starts: /^rest\+https?:\/\/[^/@]+(\/|$)/,
    example: "rest+https://HOST/PATH",
    options: [...OAUTH, "warehouse", "headers", "sigv4", "region", "vended-credentials"],
  },
  unity: {
    starts: /^unity\+https?:\/\/[^/@]+(\/|$)/,
    example: "unity+https://HOST",
    options: [...OAUTH, "headers", "vended-credentials"],
  },
} as const;
/** A command line shows in the list of processes. */
const SECRET = ["token", "credential", "headers"];
const HEADER = "header.";

export interface CatalogSettings {
  readonly name: string;
  readonly kind: keyof typeof KINDS;
  /** Without its options, and for HTTP without its kind. */
  readonly url: string;
  /** Those that are set. */
  readonly options: Readonly<Record<string, string | undefined>>;
  /** Sent with each request. */
  readonly headers?: Readonly<Record<string, string>>;
}

/** Reads `NAME=URL`. Each option comes from the URL's query, or else from `LAKEGATE_CATALOG_<NAME>_<OPTION>`. */
export function parseCatalog(text: string, env: Variables): CatalogSettings {
  const [, name = "", url = "", query = ""] = /^([^=]*)=([^?]*)\??(.*)$/s.exec(text) ?? [];
  // No message repeats the URL, which may hold a password.
  if (!CATALOG_NAME.test(name)) throw refusal("is NAME=URL, with a name of letters, digits and underscores");
  const [kind, form] = Object.entries(KINDS).find(([, { starts }]) => starts.test(url)) ?? [];
  if (!form || !URL.canParse(url)) {
    const examples = Object.values(KINDS).map(({ example }) => example);
    throw refusal(`${name} must be one of ${examples.join(", ")}, without a user or password`);
  }
  const known: readonly string[] = form.options;
  const variableOf = (option: string): string =>
    `LAKEGATE_CATALOG_${name}_${option}`.toUpperCase().replaceAll("-", "_");
  const options = Object.fromEntries(known.map((option) => [option, env[variableOf(option)] || undefined]));
  const headers = options.headers ? headersIn(options.headers, variableOf("headers")) : {};
  for (const [key, value] of new URLSearchParams(query)) {
    if (key.startsWith(HEADER) && known.includes("headers")) headers[key.slice(HEADER.length)] = value;
    else if (!known.includes(key)) throw refusal(`${name} has no option ${key}; it has ${known.join(", ")}`);
    else if (SECRET.includes(key))
      throw refusal(`${name} takes its ${key} from ${variableOf(key)}, not from its URL`);
    else options[key] = value;
  }
  try {
    new Headers(headers);
  } catch {
    throw refusal(`${name} has a header that HTTP does not allow`);
  }
  return { name, kind: kind as CatalogSettings["kind"], url: url.replace(/^\w+\+/, ""), options, headers };
}

/** An option that is `true` or `false`. */
export function isOn({ name, options }: CatalogSettings, option: string, byDefault: boolean): boolean {
  const text = options[option]?.toLowerCase() ?? String(byDefault);
  if (text !== "true" && text !== "false") throw refusal(`${name} takes true or false as its ${option}`);
  return text === "true";
}

function headersIn(text: string, variable: string): Record<string, string> {
  const lines = text.split("\n").filter((line) => line.trim() !== "");
  const pairs = lines.map((line) => /^\s*([^:\s]+)\s*:\s*(.*?)\s*$/.exec(line)?.slice(1));
  if (pairs.includes(undefined))
    throw new LakegateError("BAD_REQUEST", `each line of ${variable} is NAME: VALUE`);
  return Object.fromEntries(pairs as string[][]);
}

function refusal(what: string): LakegateError {
  return new LakegateError("BAD_REQUEST", `--catalog ${what}`);
}
