import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type OutgoingHttpHeaders, request } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";

export interface Reply {
  readonly status: number;
  readonly headers?: OutgoingHttpHeaders;
  readonly body?: string | Buffer;
  /** The connection breaks: before the reply, or in the middle of its body. */
  readonly breaks?: "before" | "midway";
}

export interface Passing {
  readonly method: string;
  readonly url: URL;
  readonly headers: IncomingHttpHeaders;
  readonly body: Buffer;
  /** Sends it on to the server, or to another path or address if one is given. */
  forward(path?: string): Promise<Reply>;
}

/** Undefined lets the request through. */
export type Rule = (passing: Passing) => Reply | undefined | Promise<Reply | undefined>;

export type Front = Awaited<ReturnType<typeof startFront>>;

export const losesReply: Rule = async ({ forward }) => ({ ...(await forward()), breaks: "before" });
export const cutsBodyOff: Rule = async ({ forward }) => ({ ...(await forward()), breaks: "midway" });

/** A proxy on loopback that adds to an emulator what the real service enforces, and injects faults. */
export async function startFront(target: string, enforce: Rule = () => undefined) {
  const faults: { matches: RegExp; rule: Rule }[] = [];
  const seen: string[] = [];
  const server = createServer(async (incoming, outgoing) => {
    const { method = "", url = "", headers } = incoming;
    try {
      const body = await buffer(incoming);
      const send = async (path = url): Promise<Reply> => {
        const [reply] = await once(
          request(new URL(path, target).origin, {
            method,
            path: path.replace(/^http:\/\/[^/]+/, ""),
            headers,
          }).end(body),
          "response",
        );
        return { status: reply.statusCode, headers: reply.headers, body: await buffer(reply) };
      };
      const passing = { method, url: new URL(url, target), headers, body, forward: send };
      const forward = async (path?: string) => (path ? send(path) : ((await enforce(passing)) ?? send()));
      seen.push(`${method} ${url}`);
      const index = faults.findIndex(({ matches }) => matches.test(`${method} ${url}`));
      const [fault] = index < 0 ? [] : faults.splice(index, 1);
      const reply = (await fault?.rule({ ...passing, forward })) ?? (await forward());
      if (reply.breaks === "before") return void outgoing.destroy();
      const bytes = Buffer.from(reply.body ?? "");
      outgoing.writeHead(reply.status, reply.headers);
      if (reply.breaks) outgoing.write(bytes.subarray(0, bytes.length / 2), () => outgoing.destroy());
      else outgoing.end(bytes);
    } catch {
      outgoing.destroy();
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    /** Each request's method, path and query. */
    seen,
    /** The faults that have met no request yet. */
    faults,
    /** Each rule meets the next request whose method, path and query match. */
    once: (matches: RegExp, ...rules: Rule[]) => faults.push(...rules.map((rule) => ({ matches, rule }))),
    stop: () => server.close().closeAllConnections(),
  };
}
