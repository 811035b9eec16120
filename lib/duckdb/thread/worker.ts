import { parentPort, workerData } from "node:worker_threads";
import { messageOf, present } from "../../errors.ts";
import { registerVariantFunctions } from "../../variant/functions.ts";
import { openInstance } from "../instance.ts";
import { LocalQueries, type Queries } from "../queries.ts";
import { pack, type Reply, type Request } from "./messages.ts";

const port = present(parentPort, "a parent thread");
const instance = await openInstance(workerData);
const first = await instance.connect();
registerVariantFunctions(first);
first.closeSync();

const connections = new Map<number, Promise<Queries>>();

async function call({ connection, method, operands }: Request): Promise<unknown> {
  const opened = connections.get(connection) ?? instance.connect().then((each) => new LocalQueries(each));
  if (method === "close") connections.delete(connection);
  else connections.set(connection, opened);
  const queries = await opened;
  return pack(await Reflect.apply(queries[method], queries, operands));
}

port.on("message", async (request: Request) => {
  const { id } = request;
  const reply: Reply = await call(request).then(
    (result) => ({ id, result }),
    (error) => ({ id, failure: messageOf(error) }),
  );
  port.postMessage(reply);
});
