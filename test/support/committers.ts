import { LocalStorage } from "../../lib/storage/local.ts";
import { DeltaTable } from "./delta.ts";
import { TestTable } from "./iceberg.ts";
import { startRestCatalog } from "./rest-catalog.ts";

// An empty table of `id bigint, v string` behind each committer. `reopen()` is the same table in another process, and
// `failNextCommit(fault)` hands the next conditional write to `fault(send)`. `throttle()` makes the next commit wait, and
// gives a function that says whether it had to.

export async function deltaLog() {
  const table = await DeltaTable.create("id bigint, v string");
  const reopen = () => ({ log: table.format.open(table) });
  return { table, reopen, failNextCommit: failingCreate(table.storage) };
}

export async function ownCatalog() {
  const storage = new LocalStorage();
  const table = await TestTable.create({ storage });
  return { table, reopen: () => table.reopen(), failNextCommit: failingCreate(storage) };
}

export async function restCatalog() {
  const server = await startRestCatalog();
  const failNextCommit = (fault) => {
    server.intercept = (request, handle) => {
      if (!request.isCommit) return handle();
      server.intercept = (_, next) => next();
      return fault(handle).catch(() => undefined);
    };
  };
  const throttle = () => {
    let left = 2;
    server.intercept = (request, handle) => (request.isCommit && left-- > 0 ? [429, "{}"] : handle());
    return () => left < 0;
  };
  const table = await TestTable.create({ restCatalog: { uri: server.uri } });
  return { table, reopen: () => table.reopen(), failNextCommit, throttle };
}

function failingCreate(storage) {
  return (fault) => {
    storage.create = (...args) => {
      delete storage.create;
      return fault(() => storage.create(...args));
    };
  };
}

export async function loseReply(send) {
  await send();
  throw new Error("the reply was lost");
}

export async function loseRequest() {
  throw new Error("the request was lost");
}
