import { once } from "node:events";
import { type ClientRequest, request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import { buffer } from "node:stream/consumers";
import type { LimitFunction } from "p-limit";
import { z } from "zod";
import { codeOf } from "../failure.ts";
import { withoutSecrets } from "../remote/explain.ts";
import { type Exchange, isBrokenConnection, persistently, watched } from "../remote/requests.ts";

const REDIRECT = 307;
/** A NameNode that is not the active one, or not yet ready. HDFS answers all of these with 403. */
const NOT_NOW = /\b(Standby|Retriable|SafeMode|ObserverRetryOnActive)Exception\b/;

const remoteException = z.object({
  RemoteException: z.object({ exception: z.string(), message: z.string().nullish() }),
});

export type Query = Readonly<Record<string, string | number>>;

/** Gives who a request is from now. */
export type Login = () => Promise<{ readonly "user.name": string } | { readonly delegation: string }>;

export class HdfsRefusal extends Error {
  readonly status: number;
  /** The Java class's simple name. Empty if the answer is not HDFS's. */
  readonly exception: string;

  constructor(status: number, body: string, url: URL) {
    const { exception = "", message } = remoteException.safeParse(jsonOf(body)).data?.RemoteException ?? {};
    const words = exception
      ? `${exception}: ${message?.split("\n", 1)[0] ?? ""}`
      : `from ${url.origin}: ${body.replace(/<[^>]*>/g, " ")}`;
    super(withoutSecrets(words, url.searchParams.getAll("delegation")));
    this.status = status;
    this.exception = exception;
  }
}

/** The REST API of one cluster. `fetch` cannot send a DataNode a file, so this is on `node:http`. */
export class WebHdfs {
  readonly #nameNodes: readonly string[];
  readonly #login: Login;
  #active = 0;

  /** `nameNodes` are HTTP addresses, which are tried in turn. */
  constructor(nameNodes: readonly string[], login: Login) {
    this.#nameNodes = nameNodes;
    this.#login = login;
  }

  /** An operation of the NameNode. Its answer has this shape, and is undefined if it has no body. */
  async call<Answer>(method: string, path: string, query: Query, shape: z.ZodType<Answer>): Promise<Answer> {
    const { body } = await repeatedly((exchange) => this.#ask(method, path, query, exchange));
    const answer = shape.safeParse(body.length === 0 ? undefined : (jsonOf(body.toString()) ?? null));
    if (answer.success) return answer.data;
    throw new Error(
      `${this.#nameNodes[this.#active]} does not answer ${query.op} as a NameNode's WebHDFS does`,
    );
  }

  read(path: string, query: Query): Promise<Buffer> {
    return repeatedly(async (exchange) => {
      const url = await this.#dataNode("GET", path, { op: "OPEN", ...query }, exchange);
      return (await replyTo(open("GET", url, exchange.signal).end(), url, exchange)).body;
    });
  }

  /** Where to send a new file. Nothing is made yet. */
  place(path: string): Promise<URL> {
    return repeatedly((exchange) => this.#dataNode("PUT", path, { op: "CREATE" }, exchange));
  }

  /** Makes the file, which shows while it is half written. It is tried once. */
  async write(
    url: URL,
    parts: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
    inTurn?: LimitFunction,
  ): Promise<void> {
    const request = open("PUT", url).setHeader("content-type", "application/octet-stream");
    const reply = replyTo(request, url, { receive: buffer });
    // Its failure is thrown where it is awaited, below.
    reply.catch(() => {});
    // A write that fails also fails the request, with the better reason.
    const send = (part: Uint8Array): Promise<unknown> =>
      watched(
        () => Promise.race([reply, new Promise((resolve) => request.write(part, resolve))]),
        part.length,
      );
    try {
      for await (const part of parts) await (inTurn ? inTurn(send, part) : send(part));
      request.end();
      await watched(() => reply);
    } finally {
      request.destroy();
    }
  }

  async #dataNode(method: string, path: string, query: Query, exchange: Exchange): Promise<URL> {
    const { url, location = "" } = await this.#ask(method, path, query, exchange);
    // The address holds the token.
    if (URL.canParse(location) && new URL(location).protocol === url.protocol) return new URL(location);
    throw new Error(`${url.origin} names no DataNode that is reached by ${url.protocol}`);
  }

  async #ask(method: string, path: string, query: Query, exchange: Exchange): Promise<Reply & { url: URL }> {
    const used = this.#active;
    const url = new URL(
      `${this.#nameNodes[used]}/webhdfs/v1${path.split("/").map(encodeURIComponent).join("/") || "/"}`,
    );
    for (const [name, value] of Object.entries({ ...query, ...(await this.#login()) }))
      url.searchParams.set(name, String(value));
    try {
      return { ...(await replyTo(open(method, url, exchange.signal).end(), url, exchange, true)), url };
    } catch (error) {
      const isUnknown = codeOf(error) === "ENOTFOUND" && this.#nameNodes.length > 1;
      if (isUnknown || exchange.signal.aborted || isBrokenConnection(error) || statusOf(error) === 503)
        this.#active = (used + 1) % this.#nameNodes.length;
      // A pod that is down has no name, which is no reason to give up on the others.
      if (isUnknown) throw Object.assign(error as Error, { code: "EHOSTUNREACH" });
      throw error;
    }
  }
}

function repeatedly<Result>(send: (exchange: Exchange) => Promise<Result>): Promise<Result> {
  return persistently(statusOf, send);
}

/** What counts for repeating a request. */
export function statusOf(error: unknown): number | undefined {
  if (!(error instanceof HdfsRefusal)) return undefined;
  return NOT_NOW.test(error.message) ? 503 : error.status;
}

interface Reply {
  readonly location: string | undefined;
  readonly body: Buffer;
}

function open(method: string, url: URL, signal?: AbortSignal): ClientRequest {
  // The header is what a cluster with protection from cross-site requests asks for.
  const options = { method, headers: { "x-xsrf-header": "lakegate" }, ...(signal && { signal }) };
  // An error after the reply's start is also the body's.
  return (url.protocol === "https:" ? httpsRequest : httpRequest)(url, options).on("error", () => {});
}

async function replyTo(
  request: ClientRequest,
  url: URL,
  { receive }: Pick<Exchange, "receive">,
  mayRedirect = false,
): Promise<Reply> {
  const [reply] = (await once(request, "response")) as [IncomingMessage];
  const [status, body] = [reply.statusCode ?? 0, await receive(reply)];
  if (status < 300 || (status === REDIRECT && mayRedirect)) return { location: reply.headers.location, body };
  throw new HdfsRefusal(status, body.toString(), url);
}

function jsonOf(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
