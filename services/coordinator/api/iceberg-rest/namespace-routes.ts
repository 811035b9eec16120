import { z } from "zod";
import { stringMap } from "../../../../lib/iceberg/metadata/shapes.ts";
import type { Caller } from "../auth/caller.ts";
import { RestError } from "./errors.ts";
import type { Namespaces, Properties } from "./namespaces.ts";
import {
  type Answer,
  bodyOf,
  NO_CONTENT,
  ok,
  pageOf,
  type RestCall,
  type Route,
  splitLevels,
  validName,
} from "./route.ts";

const createShape = z.object({ namespace: z.array(z.string()).min(1), properties: stringMap.nullish() });
const updateShape = z.object({ removals: z.array(z.string()).nullish(), updates: stringMap.nullish() });

export function namespaceRoutes(namespaces: Namespaces): Route[] {
  const path = "/namespaces/{namespace}";
  const load = ({ caller, levels }: RestCall) => readNamespace(namespaces, caller, levels);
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

/** The right to read one table in a namespace is enough, since engines look at the namespace on their way to it. */
export async function readNamespace(
  namespaces: Namespaces,
  caller: Caller,
  levels: readonly string[],
): Promise<Properties> {
  const name = levels.join(".");
  if (!caller.may("read", `${name}.*`) && !(await namespaces.visibleTo(caller)).includes(name)) {
    caller.require("read", `${name}.*`);
  }
  return namespaces.propertiesOf(levels);
}

async function list(namespaces: Namespaces, { caller, query }: RestCall): Promise<Answer> {
  const parent = splitLevels(query.parent);
  if (parent.length > 0) await readNamespace(namespaces, caller, parent);
  const children = (await namespaces.visibleTo(caller)).filter(
    (name) => name.split(".").slice(0, -1).join(".") === parent.join("."),
  );
  const { page, token } = pageOf(children, query);
  return ok({ namespaces: page.map((name) => name.split(".")), "next-page-token": token });
}

async function create(namespaces: Namespaces, call: RestCall): Promise<Answer> {
  const { namespace, properties } = bodyOf(call, createShape);
  call.caller.require("admin", `${namespace.join(".")}.*`);
  await namespaces.create(validName(namespace, "namespace"), properties ?? {});
  return ok({ namespace, properties: properties ?? {} });
}

async function administered(namespaces: Namespaces, { caller, levels }: RestCall): Promise<string> {
  caller.require("admin", `${levels.join(".")}.*`);
  await namespaces.propertiesOf(levels);
  return levels.join(".");
}

async function drop(namespaces: Namespaces, call: RestCall): Promise<Answer> {
  await namespaces.drop(await administered(namespaces, call));
  return NO_CONTENT;
}

async function update(namespaces: Namespaces, call: RestCall): Promise<Answer> {
  const name = await administered(namespaces, call);
  const body = bodyOf(call, updateShape);
  const [updates, removals] = [body.updates ?? {}, [...new Set(body.removals)]];
  const both = removals.find((key) => Object.hasOwn(updates, key));
  if (both !== undefined) {
    throw new RestError(422, "UnprocessableEntityException", `the property ${both} is both set and removed`);
  }
  let removed: string[] = [];
  await namespaces.update(name, (known) => {
    removed = removals.filter((key) => Object.hasOwn(known, key));
    return {
      ...Object.fromEntries(Object.entries(known).filter(([key]) => !removed.includes(key))),
      ...updates,
    };
  });
  return ok({
    updated: Object.keys(updates),
    removed,
    missing: removals.filter((key) => !removed.includes(key)),
  });
}
