import type { FastifyPluginAsync, FastifyReply, FastifyRequest } from "fastify";
import { LakegateError, present } from "../../../../lib/errors.ts";
import { PeerService } from "../../../../lib/gen/lakegate/cluster/v1/peer_pb.ts";
import { parseJson } from "../../../../lib/iceberg/metadata/json.ts";
import type { Context } from "../../engine/context.ts";
import type { Catalog } from "../../operations/catalog.ts";
import { isValidName } from "../../tables/registry.ts";
import type { Caller } from "../auth/caller.ts";
import { withoutValues } from "../auth/redaction.ts";
import type { Entrance } from "../entrance.ts";
import { type Layer, type Rpc, serving } from "../handlers.ts";
import { credentialsOf } from "../http-server.ts";
import { Namespaces } from "../namespaces.ts";
import { layered } from "../services.ts";
import { errorBody, RestError, toRestError } from "./errors.ts";
import { IdempotencyKeys, KEY_LIFETIME } from "./idempotency.ts";
import { namespaceRoutes } from "./namespace-routes.ts";
import { type Answer, ok, type RestCall, type Route, splitLevels } from "./route.ts";
import { tableRoutes } from "./table-routes.ts";

/** Parsing a body holds the process. */
const MAX_BODY_BYTES = 8 * 2 ** 20;

export interface IcebergRestOptions {
  readonly catalog: Catalog;
  readonly context: Context;
  readonly entrance: Entrance;
  /** Those of the gRPC API, which take a commit to its table's owner. */
  readonly layers: readonly Layer[];
}

/** The parts of an HTTP request that its answer depends on. */
interface RestRequest extends Omit<RestCall, "body" | "identifier"> {
  readonly table: string;
  readonly url: string;
  readonly body: string;
  readonly idempotencyKey: string | undefined;
}

/** The Iceberg REST catalog protocol over the catalog's Iceberg tables, and the service that takes forwarded commits. */
export function icebergRest({ catalog, context, entrance, layers }: IcebergRestOptions) {
  const namespaces = new Namespaces(catalog);
  const routes = [...namespaceRoutes(namespaces), ...tableRoutes(catalog, namespaces)];
  const keys = new IdempotencyKeys(context, catalog.locations.warehouse);
  const refusal = (thrown: unknown, url: string): Answer => {
    const error = toRestError(thrown);
    if (error.code >= 500) context.logger.error({ err: thrown, url }, "a REST request failed");
    return { status: error.code, text: errorBody(error) };
  };

  const commit = present(
    routes.find(({ isCommit }) => isCommit),
    "a route for commits",
  );
  const commitHere = serving(PeerService, {
    commitRest({ table: name, url, body, idempotencyKey }, rpc) {
      const levels = name.split(".");
      const [table, { caller }] = [levels.pop() ?? "", rpc as Rpc];
      const request = { caller, levels, table, url, body, idempotencyKey, query: {}, knownTag: undefined };
      return answer(commit, request, keys).catch((thrown) => refusal(thrown, url));
    },
  });
  const peerService = layered(commitHere, layers, entrance);
  const commitAtOwner = peerService.handlers.commitRest as (request: object, rpc: Rpc) => Promise<Answer>;

  const plugin: FastifyPluginAsync = async (app) => {
    const rpcs = new WeakMap<FastifyRequest, Rpc>();

    // Before the body is read, so that a stranger's costs nothing.
    app.addHook("onRequest", async (request) => {
      const credentials = credentialsOf(request);
      const caller = await entrance.identify(credentials);
      // The protocol has no deadline, and a commit goes on when its client hangs up.
      const endless = { signal: new AbortController().signal, deadlineMs: Infinity };
      rpcs.set(request, { ...endless, principal: caller.principal, caller, credentials, isForwarded: false });
    });
    app.addHook("onClose", () => keys.close());
    // Snapshot ids do not survive the usual parser, so bodies stay text until a route wants them.
    app.removeAllContentTypeParsers();
    app.addContentTypeParser("application/json", { parseAs: "string" }, (_request, text, done) =>
      done(null, text),
    );
    app.setErrorHandler((thrown, request, reply) => {
      const { namespace, table } = request.params as Record<string, string | undefined>;
      const mayRead =
        !table ||
        rpcs.get(request)?.caller.may("read", [...splitLevels(namespace), table].join(".")) !== false;
      const shown = mayRead || !(thrown instanceof LakegateError) ? thrown : withoutValues(thrown);
      return send(reply, refusal(shown, request.url));
    });
    app.setNotFoundHandler(async ({ method, url }) => {
      throw new RestError(406, "UnsupportedOperationException", `Lakegate does not serve ${method} ${url}`);
    });

    app.get("/v1/config", (_request, reply) => send(reply, configOf(routes)));
    for (const route of routes) {
      app.route({
        method: route.method,
        url: `/v1${route.path.replaceAll(/\{(\w+)\}/g, ":$1")}`,
        exposeHeadRoute: false,
        bodyLimit: MAX_BODY_BYTES,
        async handler(http, reply) {
          const rpc = present(rpcs.get(http), "a caller");
          const request = requestOf(http, rpc.caller);
          const { levels, table, url, body, idempotencyKey } = request;
          const name = [...levels, table].join(".");
          // What the route is sure to refuse takes no lease.
          const isRouted =
            route.isCommit && isValidName([...levels, table], "table") && rpc.caller.may("write", name);
          const answered = isRouted
            ? commitAtOwner({ table: name, url, body, idempotencyKey }, rpc)
            : answer(route, request, keys);
          return send(reply, await answered);
        },
      });
    }
  };
  return { plugin, peerService };
}

function configOf(routes: readonly Route[]): Answer {
  const endpoints = routes.map(({ method, path }) => `${method} /v1/{prefix}${path}`);
  return ok({ defaults: {}, overrides: {}, endpoints, "idempotency-key-lifetime": KEY_LIFETIME });
}

function requestOf({ params, query, url, body, headers }: FastifyRequest, caller: Caller): RestRequest {
  const { namespace, table = "" } = params as Record<string, string | undefined>;
  return {
    caller,
    levels: splitLevels(namespace),
    table,
    url,
    query: Object.fromEntries(Object.entries(query as object).map(([key, value]) => [key, String(value)])),
    body: String(body ?? ""),
    knownTag: headers["if-none-match"],
    idempotencyKey: headers["idempotency-key"]?.toString(),
  };
}

async function answer(route: Route, request: RestRequest, keys: IdempotencyKeys): Promise<Answer> {
  const { levels, table, url, body, idempotencyKey: key } = request;
  const parsed = body ? parseJson(body, "BAD_REQUEST", "the request") : undefined;
  const call = { ...request, identifier: [...levels, table], body: parsed };
  if (key === undefined || route.method === "GET" || route.method === "HEAD") return route.handle(call);
  return keys.once({
    key,
    principal: call.caller.principal,
    content: `${route.method} ${url} ${body}`,
    run: () => route.handle(call),
    replay: route.replay?.bind(route, call),
  });
}

function send(reply: FastifyReply, { status, text, tag }: Answer): FastifyReply {
  if (status === 401) reply.header("www-authenticate", "Bearer");
  if (tag) reply.header("etag", tag);
  if (text !== undefined) reply.type("application/json");
  return reply.code(status).send(text);
}
