import type { IncomingHttpHeaders } from "node:http";
import { isIP } from "node:net";
import { matches } from "../../../lib/pattern.ts";

/** What decides which requests a web page could have sent. */
export interface BrowserPolicy {
  /** Callers must show credentials. */
  readonly isAuthenticated: boolean;
  /**
   * Who may call the server by a public name that is not in `hosts`. With TLS or authentication, a page that has
   * pointed its own name at the server gains nothing. Without them, a server on a network cannot know all its names.
   */
  readonly otherHosts: "anyone" | "programs" | "nobody";
  /** Patterns, in which `*` stands for any run of characters. */
  readonly hosts: readonly string[];
}

/** Names that nobody can register: of one label, or under a domain that is kept for private use. */
const PRIVATE_NAME = /^[^.]*$|\.(localhost|localdomain|local|internal|svc|home\.arpa)$/;

/** Why the request is refused, if a page of another site may have made the operator's browser send it. */
export function browserRefusal(
  { method, headers }: { method: string; headers: IncomingHttpHeaders },
  policy: BrowserPolicy,
): string | undefined {
  // A browser adds no bearer token by itself, as it does a client certificate.
  if (policy.isAuthenticated && /^bearer /i.test(headers.authorization ?? "")) return undefined;
  if (isFromOtherSite(method, headers)) return "a web page of another origin may not call this server";
  const name = hostnameOf(headers.host);
  const isKnown =
    isIP(name) !== 0 ||
    PRIVATE_NAME.test(name) ||
    policy.hosts.some((host) => matches(host.toLowerCase(), name));
  if (isKnown || policy.otherHosts === "anyone") return undefined;
  if (policy.otherHosts === "programs" && !isFromBrowser(headers)) return undefined;
  return `${name} is not known to be a name of this server; if it is one, start the server with --allow-host ${name}`;
}

function isFromOtherSite(method: string, headers: IncomingHttpHeaders): boolean {
  const { origin, host = "", "sec-fetch-site": site } = headers;
  if (origin !== undefined && origin.toLowerCase().replace(/^https?:\/\//, "") !== host.toLowerCase())
    return true;
  // Following a link changes nothing, and shows the answer to the operator alone.
  const isLink = method === "GET" && headers["sec-fetch-mode"] === "navigate";
  return (site === "cross-site" || site === "same-site") && !isLink;
}

/** Browsers name the origin of all but a plain GET. Node's `fetch` sends `sec-fetch-mode`, and `*` as its language. */
function isFromBrowser(headers: IncomingHttpHeaders): boolean {
  return (
    ["origin", "referer", "sec-fetch-site"].some((name) => name in headers) ||
    (headers["accept-language"] ?? "*") !== "*" ||
    (headers["user-agent"] ?? "").startsWith("Mozilla/")
  );
}

function hostnameOf(host = ""): string {
  return host
    .toLowerCase()
    .replace(/:\d*$/, "")
    .replace(/^\[|[\].]$/g, "");
}
