import { z } from "zod";
import { stringMap } from "../../../../lib/iceberg/metadata/shapes.ts";
import { validName } from "../../tables/registry.ts";
import type { Namespaces } from "../namespaces.ts";
import { RestError } from "./errors.ts";
import {
  type Answer,
  bodyOf,
  NO_CONTENT,
  ok,
  pageOf,
  type RestCall,
  type Route,
  splitLevels,
} from "./route.ts";

const createShape = z.object({ namespace: z.array(z.string()).min(1), properties: stringMap.nullish() });
const updateShape = z.object({ removals: z.array(z.string()).nullish(), updates: stringMap.nullish() });

export function namespaceRoutes(namespaces: Namespaces): Route[] {
  const path = "/namespaces/{namespace}";
  const load = ({ caller, levels }: RestCall) => namespaces.readBy(caller, levels);
  return [
    { method: "GET", path: "/namespaces", handle: (call) => list(namespaces, call) },
    { method: "POST", path: "/namespaces", handle: (call) => create(namespaces, call) },
    {
      method: "GET",
      path,
      handle: async (call) => ok({ namespace: call.levels, properties: await load(call) }),
    },
    { method: "HEAD", path, handle: (call) => load(call).then(() => NO_CONTENT) },
    { method: "DELETE", path, handle: (call) => drop(namespaces, call) },
    { method: "POST", path: `${path}/properties`, handle: (call) => update(namespaces, call) },
  ];
}

async function list(namespaces: Namespaces, { caller, query }: RestCall): Promise<Answer> {
  const children = await namespaces.childrenFor(caller, splitLevels(query.parent));
  const { page, token } = pageOf(children, query);
  return ok({ namespaces: page.map((name) => name.split(".")), "next-page-token": token });
}

async function create(namespaces: Namespaces, call: RestCall): Promise<Answer> {
  const { namespace, properties } = bodyOf(call, createShape);
  call.caller.require("admin", `${namespace.join(".")}.*`);
  await namespaces.create(validName(namespace, "namespace"), properties ?? {});
  return ok({ namespace, properties: properties ?? {} });
}

async function drop(namespaces: Namespaces, { caller, levels }: RestCall): Promise<Answer> {
  caller.require("admin", `${levels.join(".")}.*`);
  await namespaces.drop(levels);
  return NO_CONTENT;
}

async function update(namespaces: Namespaces, call: RestCall): Promise<Answer> {
  call.caller.require("admin", `${call.levels.join(".")}.*`);
  const body = bodyOf(call, updateShape);
  const [updates, removals] = [body.updates ?? {}, [...new Set(body.removals)]];
  const both = removals.find((key) => Object.hasOwn(updates, key));
  if (both !== undefined) {
    throw new RestError(422, "UnprocessableEntityException", `the property ${both} is both set and removed`);
  }
  const removed = await namespaces.update(call.levels, updates, removals);
  return ok({
    updated: Object.keys(updates),
    removed,
    missing: removals.filter((key) => !removed.includes(key)),
  });
}
