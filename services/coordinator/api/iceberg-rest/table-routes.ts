import { z } from "zod";
import { hasReason, LakegateError } from "../../../../lib/errors.ts";
import { parseCommitRequest } from "../../../../lib/iceberg/update/request.ts";
import type { Catalog } from "../../operations/catalog.ts";
import { isBeingRenamed, lookUpSettled, renameTable } from "../../operations/rename.ts";
import { LOCK } from "../../rules/lock.ts";
import { isValidName, validName } from "../../tables/registry.ts";
import type { Namespaces } from "../namespaces.ts";
import { rightToCommit } from "./client-rules.ts";
import { commitRequest } from "./commit.ts";
import { commitStaged, createTable, registerTable } from "./create.ts";
import { noSuchTable, tableExists } from "./errors.ts";
import {
  type Answer,
  bodyOf,
  identifierShape,
  NO_CONTENT,
  ok,
  pageOf,
  type RestCall,
  type Route,
} from "./route.ts";
import { findTable, tableAnswer, useTable } from "./tables.ts";
import { commitTransaction } from "./transaction.ts";

const renameShape = z.object({ source: identifierShape, destination: identifierShape });
const reportShape = z.object({ "report-type": z.string() });
const namedShape = z.object({ name: z.string() });

export function tableRoutes(catalog: Catalog, namespaces: Namespaces): Route[] {
  const [namespace, path] = ["/namespaces/{namespace}", "/namespaces/{namespace}/tables/{table}"];
  const reload = (call: RestCall) => load(catalog, call);
  const loadMade = (call: RestCall) =>
    reload({ ...call, identifier: [...call.levels, bodyOf(call, namedShape).name] });
  return [
    { method: "GET", path: `${namespace}/tables`, handle: (call) => list(catalog, namespaces, call) },
    {
      method: "POST",
      path: `${namespace}/tables`,
      handle: (call) => createTable(catalog, call),
      replay: loadMade,
    },
    {
      method: "POST",
      path: `${namespace}/register`,
      handle: (call) => registerTable(catalog, call),
      replay: loadMade,
    },
    { method: "GET", path, handle: reload },
    { method: "HEAD", path, handle: (call) => exists(catalog, call) },
    { method: "POST", path, handle: (call) => commit(catalog, call), replay: reload, isCommit: true },
    { method: "DELETE", path, handle: (call) => drop(catalog, call) },
    { method: "POST", path: `${path}/metrics`, handle: (call) => report(catalog, call) },
    { method: "POST", path: "/tables/rename", handle: (call) => rename(catalog, namespaces, call) },
    { method: "POST", path: "/transactions/commit", handle: (call) => commitTransaction(catalog, call) },
  ];
}

async function list(
  catalog: Catalog,
  namespaces: Namespaces,
  { caller, levels, query }: RestCall,
): Promise<Answer> {
  await namespaces.readBy(caller, levels);
  const read = () => catalog.registry.list({ namespace: levels.join("."), limit: Infinity });
  let tables = await read();
  const moving = tables.filter(([, entry]) => isBeingRenamed(entry));
  for (const [name] of moving) await lookUpSettled(catalog, name);
  if (moving.length > 0) tables = await read();
  const names = tables.flatMap(([name, { format }]) =>
    format === "iceberg" && caller.may("read", name) ? name : [],
  );
  const { page, token } = pageOf(names, query);
  const identifiers = page.map((name) => ({ namespace: levels, name: name.split(".").at(-1) }));
  return ok({ identifiers, "next-page-token": token });
}

async function load(catalog: Catalog, { caller, identifier, knownTag }: RestCall): Promise<Answer> {
  caller.require("read", identifier.join("."));
  const state = await useTable(catalog, identifier, async ({ sequencer }, log) => {
    const found = await log.state();
    // The transaction that has locked it may have been decided.
    return LOCK in found.metadata.properties ? sequencer.newest().then(() => log.state()) : found;
  });
  return tableAnswer(state, knownTag);
}

async function exists(catalog: Catalog, { caller, identifier }: RestCall): Promise<Answer> {
  caller.require("read", identifier.join("."));
  await findTable(catalog, identifier);
  return NO_CONTENT;
}

async function commit(catalog: Catalog, call: RestCall): Promise<Answer> {
  const { caller, identifier } = call;
  // The reply is the table's metadata, with what it tells of the rows.
  caller.require("read", identifier.join("."));
  const request = parseCommitRequest(call.body);
  if (request.requirements.some(({ type }) => type === "assert-create"))
    return commitStaged(catalog, call, request);
  caller.require(rightToCommit(request), identifier.join("."));
  return tableAnswer(
    await useTable(catalog, identifier, (table, log) =>
      commitRequest({ table, log, request }, caller, catalog.borrowers),
    ),
  );
}

async function drop(catalog: Catalog, { caller, identifier, query }: RestCall): Promise<Answer> {
  caller.require("admin", identifier.join("."));
  const purge = query.purgeRequested?.toLowerCase() ?? "false";
  if (purge !== "true" && purge !== "false") {
    throw new LakegateError("BAD_REQUEST", `purgeRequested is ${purge}; it must be true or false`);
  }
  const table = await findTable(catalog, identifier).catch((error: unknown) => {
    // A name whose record is damaged can still be dropped.
    if (!hasReason(error, "TABLE_CORRUPT")) throw error;
    return { table: identifier.join(".") };
  });
  await catalog.drop(table, purge === "true");
  return NO_CONTENT;
}

async function report(catalog: Catalog, call: RestCall): Promise<Answer> {
  await exists(catalog, call);
  const { "report-type": type } = bodyOf(call, reportShape);
  catalog.context.logger.debug(
    { table: call.identifier.join("."), type },
    "a REST client reported its metrics",
  );
  return NO_CONTENT;
}

async function rename(catalog: Catalog, namespaces: Namespaces, call: RestCall): Promise<Answer> {
  const { source, destination } = bodyOf(call, renameShape);
  for (const identifier of [source, destination]) call.caller.require("admin", identifier.join("."));
  if (!isValidName(source, "table")) throw noSuchTable(source.join("."));
  await namespaces.propertiesOf(destination.slice(0, -1));
  const [from, to] = [source.join("."), validName(destination, "table")];
  await renameTable(catalog, from, to, ({ format }) => format === "iceberg").catch((error: unknown) => {
    if (hasReason(error, "TABLE_NOT_FOUND")) throw noSuchTable(from);
    throw hasReason(error, "ALREADY_EXISTS") ? tableExists(to) : error;
  });
  return NO_CONTENT;
}
