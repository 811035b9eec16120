import { once } from "node:events";
import { request } from "node:http";
import { connect } from "node:net";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { systemEnvironment } from "../../lib/environment.ts";
import { Lake } from "../support/lake.ts";

const lake = await Lake.start();
afterAll(() => lake.stop());

const NAMESPACES = "/iceberg/v1/namespaces";
const JSON_BODY = { "content-type": "application/json" };
const BROWSER = { "user-agent": "Mozilla/5.0 (X11; Linux x86_64)", "accept-language": "en-GB,en;q=0.9" };

/** Always to the test's own server: `host` is only a header. A POST asks for a namespace. */
async function status({ server }: Lake, route: string, headers: Record<string, string>): Promise<number> {
  const [method, path] = route.split(" ");
  const sent = request(`http://${server.httpAddress}${path}`, { method, headers, agent: false });
  const [reply] = await once(
    sent.end(method === "POST" ? '{"namespace":["planted"]}' : undefined),
    "response",
  );
  return reply.resume().statusCode;
}

async function started(options): Promise<Lake> {
  const other = await Lake.start(options);
  onTestFinished(() => other.stop());
  return other;
}

test.each([
  [403, "POST", { ...JSON_BODY, origin: "https://pages.example" }],
  [403, "POST", { ...JSON_BODY, origin: "null" }],
  [403, "POST", { ...JSON_BODY, origin: "http://127.0.0.1:1" }],
  [403, "OPTIONS", { origin: "https://pages.example", "access-control-request-method": "DELETE" }],
  [403, "GET", { "sec-fetch-site": "cross-site", "sec-fetch-mode": "no-cors" }],
  [403, "POST", { ...JSON_BODY, "sec-fetch-site": "same-site", "sec-fetch-mode": "navigate" }],
  [403, "POST", { ...JSON_BODY, host: "pages.example:8181", origin: "http://pages.example:8181" }],
  [403, "GET", { host: "pages.example:8181" }],
  [403, "GET", { host: "localhost.pages.example" }],
  [403, "GET", { host: "lakegate.svc.pages.example." }],
  [415, "POST", { "content-type": "text/plain; application/json" }],
  [415, "POST", { "content-type": "application/x-www-form-urlencoded" }],
  [415, "POST", {}],
])("%i for a %s with %j", async (expected, method, headers) => {
  expect(await status(lake, `${method} ${NAMESPACES}`, headers)).toBe(expected);
  expect(await status(lake, `${method} /lakegate.v1.NamespaceService/CreateNamespace`, headers)).toBe(
    expected,
  );
  expect(await status(lake, `GET ${NAMESPACES}/planted`, {})).toBe(404);
});

test.each([
  "localhost:8181",
  "[::1]:8181",
  "10.1.2.3:8181",
  "lakegate",
  "lakegate.data.svc:8181",
  "Lakegate.data.svc.cluster.local.:8181",
  "host.docker.internal:8181",
])("the server answers as %s, to the operator's browser too", async (host) => {
  for (const path of [NAMESPACES, "/metrics", "/"]) {
    expect(await status(lake, `GET ${path}`, { host })).toBe(200);
    expect(await status(lake, `GET ${path}`, { ...BROWSER, host, "sec-fetch-site": "none" })).toBe(200);
  }
});

test("probes answer by any name, and metrics, which name tables, do not", async () => {
  const asked = ["/healthz", "/readyz", "/metrics"].map((path) =>
    status(lake, `GET ${path}`, { host: "lake.example" }),
  );
  expect(await Promise.all(asked)).toEqual([200, 200, 403]);
});

test("a server that is open to a network answers programs by any name, unless it is told its names", async () => {
  const ask = (server: Lake, host: string, headers = {}) =>
    status(server, `GET ${NAMESPACES}`, { host, ...headers });
  const open = await started({ allowUnauthenticated: true });
  expect([await ask(open, "lakegate.data"), await ask(open, "pages.example", BROWSER)]).toEqual([200, 403]);
  const named = await started({ allowUnauthenticated: true, allowHost: ["*.lake.example"] });
  expect([await ask(named, "one.lake.example", BROWSER), await ask(named, "pages.example")]).toEqual([
    200, 403,
  ]);
});

test("a connection that a browser opened in advance does not hold up a shutdown", async () => {
  const other = await Lake.start({}, { environment: { ...systemEnvironment, after: () => () => {} } });
  const [host, port] = other.server.httpAddress.split(":");
  const spare = connect(Number(port), host).resume();
  await once(spare, "connect");
  expect(await status(other, "GET /healthz", {})).toBe(200);
  // No timer fires, so the end of the drain cannot be what closes it.
  await Promise.all([other.stop(), once(spare, "close")]);
});
