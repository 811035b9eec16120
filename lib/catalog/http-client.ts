import { z } from "zod";
import type { Environment } from "../environment.ts";
import { LakegateError, messageOf } from "../errors.ts";
import { checkJson, parseJson } from "../iceberg/metadata/json.ts";
import { whileThrottled } from "./throttling.ts";

const TIMEOUT_MS = 30_000;
const MAX_MESSAGE_LENGTH = 500;
/** A token is renewed when this share of its life has passed. */
const TOKEN_RENEWAL = 0.8;
const THROTTLED = 429;

export interface HttpRequest {
  readonly url: URL;
  readonly method: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string | undefined;
}

/** Gives the request's headers, with its signature. */
export type Signer = (request: HttpRequest) => Promise<Record<string, string>>;

export interface HttpOptions {
  /** For messages. */
  readonly label: string;
  /** What paths are relative to. */
  readonly base: string;
  /** A bearer token. */
  readonly token?: string | undefined;
  /** OAuth2 client credentials: `id:secret`, or the secret alone. */
  readonly credential?: string | undefined;
  /** Where they get a token, and for what. */
  readonly tokenUri: string;
  readonly scope: string;
  readonly headers?: Readonly<Record<string, string>> | undefined;
  readonly sign?: Signer | undefined;
}

export interface SendOptions {
  /** Default: POST with a body, and GET without. */
  readonly method?: string;
  readonly body?: string;
  readonly headers?: Readonly<Record<string, string>>;
  /** In place of the catalog's own. */
  readonly token?: string | undefined;
}

export interface HttpReply {
  readonly status: number;
  readonly text: string;
  readonly headers: Headers;
  /** What the request had besides the client's own. */
  readonly secret?: string | undefined;
}

const tokenShape = z.object({ access_token: z.string(), expires_in: z.number().nullish() });

export function isUnauthorized({ status }: HttpReply): boolean {
  return status === 401 || status === 419;
}

/** Sends a catalog requests with its credentials, and waits while it throttles them. No error of its holds a secret. */
export class HttpClient {
  readonly label: string;
  readonly #options: HttpOptions;
  readonly #environment: Environment;
  #token: { value: string; renewAtMs: number } | undefined;

  constructor(options: HttpOptions, environment: Environment) {
    const url = URL.canParse(options.tokenUri) ? new URL(options.tokenUri) : undefined;
    if (!url || !["http:", "https:"].includes(url.protocol) || url.username || url.password) {
      const detail = `the oauth2-server-uri of ${options.label} must be an HTTP URL without a password`;
      throw new LakegateError("BAD_REQUEST", detail);
    }
    this.label = options.label;
    this.#options = options;
    this.#environment = environment;
  }

  /** Throws `STORAGE_UNAVAILABLE` if there is no answer. The request may then have taken effect. */
  async send(path: string, { method, body, headers, token: own }: SendOptions = {}): Promise<HttpReply> {
    const attempt = async (): Promise<HttpReply> => {
      const token = own ?? (await this.#bearerToken());
      const reply = await this.#patiently(this.#options.sign, {
        url: new URL(`${this.#options.base}/${path}`),
        method: method ?? (body === undefined ? "GET" : "POST"),
        body,
        headers: {
          ...Object.fromEntries(new Headers(this.#options.headers)),
          ...headers,
          ...(token !== undefined && { authorization: `Bearer ${token}` }),
          ...(body !== undefined && { "content-type": "application/json" }),
        },
      });
      return { ...reply, secret: own };
    };
    const reply = await attempt();
    if (!isUnauthorized(reply) || !this.#token || own !== undefined) return reply;
    this.#token.renewAtMs = -Infinity;
    return attempt();
  }

  /** Undefined if there is no such thing. */
  async lookUp<Shape extends z.ZodType>(
    path: string,
    shape: Shape,
    action: string,
    options?: SendOptions,
  ): Promise<z.output<Shape> | undefined> {
    const reply = await this.send(path, options);
    if (reply.status === 404) return undefined;
    if (reply.status !== 200) throw this.failure(action, reply);
    return this.read(shape, reply);
  }

  /** The error for a reply that was not the one hoped for. */
  failure(action: string, { status, text, secret }: HttpReply): LakegateError {
    const reason = status === 400 || status === 422 ? "BAD_REQUEST" : "STORAGE_UNAVAILABLE";
    const message = this.#redact(errorMessageIn(text), secret).slice(0, MAX_MESSAGE_LENGTH);
    return new LakegateError(reason, `${this.label} answered ${status} when asked to ${action}: ${message}`);
  }

  /** A reply may hold credentials, so an error never quotes it. */
  read<Shape extends z.ZodType>(shape: Shape, { text }: HttpReply): z.output<Shape> {
    const source = `the reply of ${this.label}`;
    let json: unknown;
    try {
      json = parseJson(text, "STORAGE_UNAVAILABLE", source);
    } catch {
      throw new LakegateError("STORAGE_UNAVAILABLE", `${source} is not JSON`);
    }
    return checkJson(shape, json, "STORAGE_UNAVAILABLE", source);
  }

  async #bearerToken(): Promise<string | undefined> {
    const { token, credential, tokenUri, scope } = this.#options;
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
    const url = new URL(tokenUri);
    // A gateway in front of the catalog wants its headers here too, and nobody else is to see them.
    const isOwn = url.origin === new URL(this.#options.base).origin;
    const headers = {
      ...(isOwn && Object.fromEntries(new Headers(this.#options.headers))),
      "content-type": "application/x-www-form-urlencoded",
    };
    const reply = await this.#patiently(isOwn ? this.#options.sign : undefined, {
      url,
      method: "POST",
      body: String(form),
      headers,
    });
    if (reply.status !== 200)
      throw new LakegateError("STORAGE_UNAVAILABLE", this.failure("issue a token", reply).detail);
    const { access_token: value, expires_in: seconds } = this.read(tokenShape, reply);
    this.#token = { value, renewAtMs: nowMs + (seconds ?? Infinity) * 1000 * TOKEN_RENEWAL };
    return value;
  }

  #patiently(sign: Signer | undefined, request: HttpRequest): Promise<HttpReply> {
    const send = async (): Promise<HttpReply> => {
      const headers = await (sign?.(request).catch((error: unknown) => {
        throw new LakegateError(
          "STORAGE_UNAVAILABLE",
          `a request to ${this.label} could not be signed: ${messageOf(error)}`,
        );
      }) ?? request.headers);
      return this.#fetch({ ...request, headers });
    };
    return whileThrottled(this.#environment, send, ({ status, headers }) => {
      if (status !== THROTTLED) return undefined;
      const asked = headers.get("retry-after") ?? "";
      return (/^\d+$/.test(asked) ? Number(asked) * 1000 : Date.parse(asked) - this.#environment.now()) || 0;
    });
  }

  async #fetch({ url, ...request }: HttpRequest): Promise<HttpReply> {
    const abort = new AbortController();
    const cancel = this.#environment.after(TIMEOUT_MS, () => abort.abort());
    try {
      // A redirect is not followed: it could take the credentials elsewhere.
      const response = await fetch(url, { ...request, redirect: "manual", signal: abort.signal });
      return { status: response.status, text: await response.text(), headers: response.headers };
    } catch (error) {
      // Only the code is passed on: a message may quote a header.
      const code = (error as { cause?: { code?: string } }).cause?.code ?? "the request failed";
      const problem = abort.signal.aborted ? `no answer in ${TIMEOUT_MS} ms` : code;
      throw new LakegateError(
        "STORAGE_UNAVAILABLE",
        `could not reach ${this.label} at ${url.origin}: ${problem}`,
      );
    } finally {
      cancel();
    }
  }

  #redact(text: string, more: string | undefined): string {
    const { token, credential, headers = {} } = this.#options;
    const secrets = [
      token,
      credential?.slice(credential.indexOf(":") + 1),
      this.#token?.value,
      more,
      ...Object.values(headers),
    ];
    return secrets
      .flatMap((secret) => (secret ? [secret, String(new URLSearchParams({ "": secret })).slice(1)] : []))
      .reduce((redacted, secret) => redacted.replaceAll(secret, "[secret]"), withoutSessionToken(text));
  }
}

/** AWS quotes the whole request when it refuses a signature. */
export function withoutSessionToken(text: string): string {
  return text.replace(/(x-amz-security-token:)\S+/gi, "$1[secret]");
}

function errorMessageIn(text: string): string {
  try {
    const { error, error_description: description, message, Message } = JSON.parse(text);
    return String(error?.message ?? description ?? message ?? Message ?? error ?? "no message");
  } catch {
    return "no message";
  }
}
