import type { FastifyPluginAsync, FastifyReply, FastifyRequest } from "fastify";
import { LakegateError, present } from "../../../../lib/errors.ts";
import { parseJson } from "../../../../lib/iceberg/metadata/json.ts";
import type { Context } from "../../context.ts";
import type { Catalog } from "../../tables/catalog.ts";
import type { Caller } from "../auth/caller.ts";
import { withoutValues } from "../auth/redaction.ts";
import { errorBody, RestError, toRestError } from "./errors.ts";
import { IdempotencyKeys, KEY_LIFETIME } from "./idempotency.ts";
import { namespaceRoutes } from "./namespace-routes.ts";
import { Namespaces } from "./namespaces.ts";
import { type Answer, ok, type RestCall, type Route, splitLevels } from "./route.ts";
import { tableRoutes } from "./table-routes.ts";

/** Parsing a body holds the process. */
const MAX_BODY_BYTES = 8 * 2 ** 20;

export interface IcebergRestOptions {
  readonly catalog: Catalog;
  readonly context: Context;
  authenticate(request: FastifyRequest): Promise<Caller>;
}

/** The Iceberg REST catalog protocol over the catalog's Iceberg tables. */
export function icebergRest({ catalog, context, authenticate }: IcebergRestOptions): FastifyPluginAsync {
  return async (app) => {
    const namespaces = new Namespaces(catalog);
    const routes = [...namespaceRoutes(namespaces), ...tableRoutes(catalog, namespaces)];
    const keys = new IdempotencyKeys(context, catalog.locations.warehouse);
    const callers = new WeakMap<FastifyRequest, Caller>();

    // Before the body is read, so that a stranger's costs nothing.
    app.addHook("onRequest", async (request) => {
      callers.set(request, await authenticate(request));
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
        !table || callers.get(request)?.may("read", [...splitLevels(namespace), table].join(".")) !== false;
      const error = toRestError(
        mayRead || !(thrown instanceof LakegateError) ? thrown : withoutValues(thrown),
      );
      if (error.code >= 500) context.logger.error({ err: thrown, url: request.url }, "a REST request failed");
      if (error.code === 401) reply.header("www-authenticate", "Bearer");
      return send(reply, { status: error.code, text: errorBody(error) });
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
        async handler(request, reply) {
          const call = callOf(request, present(callers.get(request), "a caller"));
          return send(reply, await answer(route, call, request, keys));
        },
      });
    }
  };
}

function configOf(routes: readonly Route[]): Answer {
  const endpoints = routes.map(({ method, path }) => `${method} /v1/{prefix}${path}`);
  return ok({ defaults: {}, overrides: {}, endpoints, "idempotency-key-lifetime": KEY_LIFETIME });
}

function callOf({ params, query, body, headers }: FastifyRequest, caller: Caller): RestCall {
  const { namespace, table = "" } = params as Record<string, string | undefined>;
  const levels = splitLevels(namespace);
  return {
    caller,
    levels,
    identifier: [...levels, table],
    query: Object.fromEntries(Object.entries(query as object).map(([key, value]) => [key, String(value)])),
    body: body ? parseJson(body as string, "BAD_REQUEST", "the request") : undefined,
    knownTag: headers["if-none-match"],
  };
}

function answer(
  route: Route,
  call: RestCall,
  request: FastifyRequest,
  keys: IdempotencyKeys,
): Promise<Answer> {
  const key = request.headers["idempotency-key"];
  if (key === undefined || route.method === "GET" || route.method === "HEAD") return route.handle(call);
  return keys.once({
    key: String(key),
    principal: call.caller.principal,
    content: `${request.method} ${request.url} ${request.body ?? ""}`,
    run: () => route.handle(call),
    replay: route.replay?.bind(route, call),
  });
}

function send(reply: FastifyReply, { status, text, tag }: Answer): FastifyReply {
  if (tag) reply.header("etag", tag);
  if (text !== undefined) reply.type("application/json");
  return reply.code(status).send(text);
}
