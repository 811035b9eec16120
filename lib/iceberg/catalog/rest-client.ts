import { z } from "zod";
import type { Environment } from "../../environment.ts";
import { LakegateError } from "../../errors.ts";
import { checkJson, parseJson } from "../metadata/json.ts";
import { stringMap } from "../metadata/shapes.ts";

const TIMEOUT_MS = 30_000;
const MAX_MESSAGE_LENGTH = 500;
/** A token is renewed when this share of its life has passed. */
const TOKEN_RENEWAL = 0.8;

/** A REST catalog that someone else runs. */
export interface RestCatalogOptions {
  /** Without the `/v1`. */
  readonly uri: string;
  readonly warehouse?: string | undefined;
  /** A bearer token. */
  readonly token?: string | undefined;
  /** OAuth2 client credentials: `id:secret`, or the secret alone. */
  readonly credential?: string | undefined;
  /** Default: the catalog's own `/v1/oauth/tokens`. */
  readonly oauth2ServerUri?: string | undefined;
  /** Default: `catalog`. */
  readonly scope?: string | undefined;
}

export interface RestReply {
  readonly status: number;
  readonly text: string;
  readonly etag: string | undefined;
}

const configShape = z.object({ defaults: stringMap.nullish(), overrides: stringMap.nullish() });
const tokenShape = z.object({ access_token: z.string(), expires_in: z.number().nullish() });

/** Sends requests with the catalog's prefix and credentials. No error that it makes holds a secret. */
export class RestClient {
  readonly #options: RestCatalogOptions;
  readonly #environment: Environment;
  readonly #base: string;
  #config: { prefix: string; separator: string } | undefined;
  #token: { value: string; renewAtMs: number } | undefined;

  constructor(options: RestCatalogOptions, environment: Environment) {
    checkUri("uri", options.uri);
    if (options.oauth2ServerUri !== undefined) checkUri("oauth2ServerUri", options.oauth2ServerUri);
    this.#options = options;
    this.#environment = environment;
    this.#base = `${options.uri.replace(/\/+$/, "")}/v1`;
  }

  /** The path of all namespaces, or with `namespace` of one. The first call asks the catalog for its prefix. */
  async namespacePath(namespace?: readonly string[]): Promise<string> {
    this.#config ??= await this.#readConfig();
    const { prefix, separator } = this.#config;
    return [prefix, "namespaces", namespace?.map(encodeURIComponent).join(separator)]
      .filter(Boolean)
      .join("/");
  }

  /** Throws `STORAGE_UNAVAILABLE` if there is no answer. The request may then have taken effect. */
  async send(path: string, options: { body?: string; etag?: string | undefined } = {}): Promise<RestReply> {
    const attempt = async () => {
      const token = await this.#bearerToken();
      return this.#fetch(`${this.#base}/${path}`, options.body, {
        ...(token !== undefined && { authorization: `Bearer ${token}` }),
        ...(options.body !== undefined && { "content-type": "application/json" }),
        ...(options.etag !== undefined && { "if-none-match": options.etag }),
      });
    };
    const reply = await attempt();
    if ((reply.status !== 401 && reply.status !== 419) || !this.#token) return reply;
    this.#token.renewAtMs = -Infinity;
    return attempt();
  }

  /** The error for a reply that was not the one hoped for. */
  failure(action: string, { status, text }: RestReply): LakegateError {
    const reason = status === 400 || status === 422 ? "BAD_REQUEST" : "STORAGE_UNAVAILABLE";
    const message = this.#redact(errorMessageIn(text)).slice(0, MAX_MESSAGE_LENGTH);
    return new LakegateError(
      reason,
      `the REST catalog answered ${status} when asked to ${action}: ${message}`,
    );
  }

  async #readConfig(): Promise<{ prefix: string; separator: string }> {
    const { warehouse } = this.#options;
    const reply = await this.send(`config${warehouse ? `?warehouse=${encodeURIComponent(warehouse)}` : ""}`);
    if (reply.status !== 200) throw this.failure("give its configuration", reply);
    const { defaults, overrides } = readReply(configShape, reply);
    const { prefix = "", "namespace-separator": separator = "%1F" } = { ...defaults, ...overrides };
    return { prefix, separator };
  }

  async #bearerToken(): Promise<string | undefined> {
    const { token, credential, oauth2ServerUri, scope = "catalog" } = this.#options;
    if (credential === undefined) return token;
    const nowMs = this.#environment.now();
    if (this.#token && nowMs < this.#token.renewAtMs) return this.#token.value;
    const colon = credential.indexOf(":");
    const form = new URLSearchParams({
      grant_type: "client_credentials",
      ...(colon >= 0 && { client_id: credential.slice(0, colon) }),
      client_secret: credential.slice(colon + 1),
      scope,
    });
    const reply = await this.#fetch(oauth2ServerUri ?? `${this.#base}/oauth/tokens`, String(form), {
      "content-type": "application/x-www-form-urlencoded",
    });
    if (reply.status !== 200) {
      throw new LakegateError("STORAGE_UNAVAILABLE", this.failure("issue a token", reply).detail);
    }
    const { access_token: value, expires_in: seconds } = readReply(tokenShape, reply);
    this.#token = { value, renewAtMs: nowMs + (seconds ?? Infinity) * 1000 * TOKEN_RENEWAL };
    return value;
  }

  async #fetch(url: string, body: string | undefined, headers: Record<string, string>): Promise<RestReply> {
    const abort = new AbortController();
    const cancel = this.#environment.after(TIMEOUT_MS, () => abort.abort());
    try {
      // A redirect is not followed: it could take the credentials elsewhere.
      const request = body === undefined ? {} : { method: "POST", body };
      const response = await fetch(url, { ...request, headers, redirect: "manual", signal: abort.signal });
      const etag = response.headers.get("etag") ?? undefined;
      return { status: response.status, text: await response.text(), etag };
    } catch (error) {
      // Only the code is passed on: a message may quote a header.
      const code = (error as { cause?: { code?: string } }).cause?.code ?? "the request failed";
      const problem = abort.signal.aborted ? `no answer in ${TIMEOUT_MS} ms` : code;
      throw new LakegateError("STORAGE_UNAVAILABLE", `could not reach ${new URL(url).origin}: ${problem}`);
    } finally {
      cancel();
    }
  }

  #redact(text: string): string {
    const { token, credential } = this.#options;
    const secrets = [token, credential?.slice(credential.indexOf(":") + 1), this.#token?.value];
    return secrets
      .flatMap((secret) => (secret ? [secret, String(new URLSearchParams({ "": secret })).slice(1)] : []))
      .reduce((redacted, secret) => redacted.replaceAll(secret, "[secret]"), text);
  }
}

function checkUri(option: string, uri: string): void {
  const url = URL.canParse(uri) ? new URL(uri) : undefined;
  if (!url || !["http:", "https:"].includes(url.protocol) || url.username || url.password) {
    throw new LakegateError(
      "BAD_REQUEST",
      `the REST catalog's ${option} must be an HTTP URL without a password`,
    );
  }
}

/** A reply may hold credentials, so an error never quotes it. */
export function readReply<Shape extends z.ZodType>(shape: Shape, { text }: RestReply): z.output<Shape> {
  const source = "the REST catalog's reply";
  let json: unknown;
  try {
    json = parseJson(text, "STORAGE_UNAVAILABLE", source);
  } catch {
    throw new LakegateError("STORAGE_UNAVAILABLE", `${source} is not JSON`);
  }
  return checkJson(shape, json, "STORAGE_UNAVAILABLE", source);
}

function errorMessageIn(text: string): string {
  try {
    const { error, error_description: description } = JSON.parse(text);
    return String(error?.message ?? description ?? error ?? "no message");
  } catch {
    return "no message";
  }
}
