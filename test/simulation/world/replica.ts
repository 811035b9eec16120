import { create, fromBinary } from "@bufbuild/protobuf";
import type { Database } from "../../../lib/duckdb/database.ts";
import { toLakegateError } from "../../../lib/errors.ts";
import { Locations } from "../../../lib/storage/allowed-locations.ts";
import type { Storage } from "../../../lib/storage/storage.ts";
import type { TaskRunner } from "../../../lib/tasks/tasks.ts";
import { createLogger } from "../../../lib/telemetry/logger.ts";
import { Metrics } from "../../../lib/telemetry/metrics.ts";
import type { ServiceBinding } from "../../../services/coordinator/api/handlers.ts";
import { publicServices } from "../../../services/coordinator/api/services.ts";
import { Catalog } from "../../../services/coordinator/operations/catalog.ts";
import { Upkeep } from "../../../services/coordinator/operations/upkeep/upkeep.ts";
import { createFormats } from "../../../services/coordinator/tables/formats.ts";
import type { Answer } from "../checker/history.ts";
import { Process } from "./process.ts";
import { httpStatusOf, type RestMethods, restMethods } from "./rest.ts";
import { storageOf } from "./storage.ts";
import type { World } from "./world.ts";

export const WAREHOUSE = "/lake";
export const STAGING_FOLDER = `${WAREHOUSE}/_lakegate/staging`;
const logger = createLogger("silent");

export interface Equipment {
  readonly database: Database;
  readonly scratchFolder: string;
  rewriter(storage: Storage, process: Process): TaskRunner;
}

export const NO_ANSWER: Answer = {
  error: { status: "NO_ANSWER", reason: "NO_ANSWER", detail: "", metadata: {} },
};

/** A production coordinator, without its network layers. After a crash, the next call starts it again. */
export class Replica {
  /** The calls that the living process has not finished. */
  readonly unfinished = new Set<{ method: string }>();
  readonly #world: World;
  readonly #name: string;
  readonly #skewMs: number;
  readonly #equipment: Equipment;
  #running: { process: Process; services: ServiceBinding[]; rest: RestMethods } | undefined;

  constructor(world: World, name: string, skewMs: number, equipment: Equipment) {
    this.#world = world;
    this.#name = name;
    this.#skewMs = skewMs;
    this.#equipment = equipment;
  }

  crash(): void {
    this.#running?.process.crash();
  }

  /** Calls an RPC, or one of `RestMethods`, by its method's name. A stream's messages come as an array. */
  call(method: string, request: object, signal: AbortSignal): Promise<Answer> {
    if (!this.#running?.process.isAlive) this.#running = this.#start();
    const { process, services, rest } = this.#running;
    const run = () => (method in rest ? rest[method](request) : callRpc(services, method, request, signal));

    return new Promise((resolve) => {
      const call = { method };
      const finish = (answer: Answer) => {
        this.unfinished.delete(call);
        process.onCrash.delete(onCrash);
        resolve(answer);
      };
      const onCrash = () => finish(NO_ANSWER);
      this.unfinished.add(call);
      process.onCrash.add(onCrash);
      run().then(
        (reply) => finish({ reply }),
        (thrown) => {
          const { status, reason, detail, metadata } = toLakegateError(thrown);
          const httpStatus = method in rest ? httpStatusOf(thrown) : undefined;
          finish({
            error: {
              status,
              httpStatus,
              reason,
              metadata,
              detail: reason === "INTERNAL" ? thrown.stack : detail,
            },
          });
        },
      );
    });
  }

  #start(): { process: Process; services: ServiceBinding[]; rest: RestMethods } {
    const process = new Process(this.#world, this.#name, this.#skewMs);
    const storage = storageOf(process, this.#equipment.scratchFolder);
    const rewriter = this.#equipment.rewriter(storage, process);
    const tasks: TaskRunner = {
      run: (kind, input, signal) =>
        process.call({ verb: "run", subject: kind }, "REWRITER_UNAVAILABLE", () =>
          rewriter.run(kind, input, signal),
        ),
    };
    const metrics = new Metrics();
    const context = { storage, environment: process, tasks, metrics, logger, stagingFolder: STAGING_FOLDER };
    const catalog = new Catalog(context, {
      formats: createFormats(context, this.#equipment.database),
      locations: new Locations(storage, WAREHOUSE, []),
      maxOpenTables: 10,
      extend: (table) => [upkeep.extend(table)],
    });
    const upkeep = new Upkeep(catalog, { byDefault: false });
    return { process, services: publicServices(catalog, logger), rest: restMethods(catalog) };
  }
}

async function callRpc(
  services: readonly ServiceBinding[],
  method: string,
  request: object,
  signal: AbortSignal,
): Promise<object> {
  const binding = services.find(({ handlers }) => method in handlers);
  if (!binding) throw new Error(`no service has the method ${method}`);
  const handler = binding.handlers[method] as (request: object, call: object) => Promise<object>;
  const { input, output } = binding.service.method[method];
  const reply = await handler(create(input, request), { signal });
  if (!(Symbol.asyncIterator in reply)) return reply;
  const messages = [];
  for await (const message of reply as AsyncIterable<object>)
    messages.push(message instanceof Uint8Array ? fromBinary(output, message) : message);
  return messages;
}
