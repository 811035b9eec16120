import { z } from "zod";
import { splitTableName } from "../../catalog/catalogs.ts";
import { LOST, type PendingWrite, settleOnce } from "../../catalog/committer.ts";
import { type HttpClient, type HttpReply, isUnauthorized } from "../../catalog/http-client.ts";
import { LakegateError } from "../../errors.ts";
import type { Storage } from "../../storage/storage.ts";
import { metadataFromJson, sharing } from "../metadata/codec.ts";
import { formatJson } from "../metadata/json.ts";
import { stringMap, type TableMetadata } from "../metadata/shapes.ts";
import { addedSnapshots } from "../update/request.ts";
import { violationOf } from "../update/requirements.ts";
import {
  type Catalog,
  type CatalogOutcome,
  type NewState,
  type Proposal,
  pastTelling,
  type TableState,
  traceOf,
} from "./catalog.ts";
import { OutsideTable } from "./outside.ts";
import type { RestPaths } from "./rest-paths.ts";

const CONFLICT = 409;
/** Answers that mean the catalog did not act on the request. */
const REFUSALS = [400, 401, 403, 404, 405, 406, 413, 419, 422, 429];

export const loadedShape = z.object({
  "metadata-location": z.string().nullish(),
  metadata: z.looseObject({ location: z.string() }),
  config: stringMap.nullish(),
  "storage-credentials": z.array(z.object({ prefix: z.string(), config: stringMap })).nullish(),
});

interface RestState extends TableState {
  readonly etag?: string | undefined;
}

/** One table of a REST catalog. */
export class RestTable extends OutsideTable implements Catalog {
  readonly #client: HttpClient;
  readonly #paths: RestPaths;
  /** What the catalog gave with the table, for its commits. */
  #token: string | undefined;

  constructor(client: HttpClient, paths: RestPaths, storage: Storage, name: string, root: string) {
    super(storage, name, root);
    this.#client = client;
    this.#paths = paths;
  }

  protected async read(known?: RestState): Promise<TableState> {
    const headers = known?.etag ? { "if-none-match": known.etag } : undefined;
    const reply = await this.#client.send(await this.#paths.table(this.name), { headers });
    if (reply.status === 304 && known) return known;
    if (reply.status === 404)
      throw new LakegateError("TABLE_NOT_FOUND", `${this.#client.label} has no table ${this.name}`);
    if (reply.status !== 200) throw this.#client.failure(`load ${this.name}`, reply);
    const loaded = this.#client.read(loadedShape, reply);
    this.#token = loaded.config?.token;
    this.assertInPlace(loaded.metadata.location);
    return this.#stateOf(loaded, reply, known);
  }

  propose(base: TableState, proposal: Proposal): PendingWrite<NewState> {
    this.assertUnrefused(base);
    const { requirements, updates } = proposal;
    const { namespace, table: name } = splitTableName(this.name);
    const body = formatJson({ identifier: { namespace: namespace.split("."), name }, requirements, updates });
    return settleOnce<NewState>(async (isFirst) => {
      // Looking first spares a catalog that would fail on a repeat of what it has already.
      const earlier = isFirst ? undefined : outcomeIn(await this.load(), proposal);
      if (earlier) return earlier;
      const reply = await this.#commit(body);
      if (reply.status === 200)
        return committed(this.#stateOf(this.#client.read(loadedShape, reply), reply), proposal);
      const error = this.#client.failure(`commit to ${this.name}`, reply);
      if (reply.status !== CONFLICT && !REFUSALS.includes(reply.status)) throw error;
      // Something on the way may have sent the request twice, and this may be the answer to the second.
      const latest = reply.status === 429 ? undefined : await this.load().catch(() => undefined);
      const outcome = latest && outcomeIn(latest, proposal);
      if (outcome && !(isFirst && outcome.kind === "unknown")) return outcome;
      if (!isFirst) throw error;
      if (reply.status !== CONFLICT) this.noteRefusal(base, error);
      return LOST;
    });
  }

  /** The table's token may have expired, and the next comes with the table. */
  async #commit(body: string): Promise<HttpReply> {
    const [path, token] = [await this.#paths.table(this.name), this.#token];
    const reply = await this.#client.send(path, { body, token });
    if (token === undefined || !isUnauthorized(reply)) return reply;
    await this.load().catch(() => {});
    return this.#token === token ? reply : this.#client.send(path, { body, token: this.#token });
  }

  #stateOf(loaded: z.output<typeof loadedShape>, { headers }: HttpReply, known?: TableState): RestState {
    const location = loaded["metadata-location"];
    if (location && location === known?.metadataLocation) return known;
    const parsed = metadataFromJson(loaded.metadata, `the metadata of ${this.name}`);
    return {
      metadata: known ? sharing(parsed, known.metadata) : parsed,
      metadataLocation: location ?? undefined,
      etag: headers.get("etag") ?? undefined,
    };
  }
}

/** Undefined while a request that is still on its way could land. */
function outcomeIn(latest: TableState, proposal: Proposal): CatalogOutcome | undefined {
  const trace = traceOf(proposal, latest.metadata);
  if (trace === "landed") return committed(latest, proposal);
  if (trace === "untraceable" && addedSnapshots(proposal).length > 0) return pastTelling("the snapshot");
  return trace === "absent" && isOvertaken(proposal, latest.metadata) ? LOST : undefined;
}

function isOvertaken(proposal: Proposal, latest: TableMetadata): boolean {
  return (
    latest["last-sequence-number"] >= proposal.metadata["last-sequence-number"] ||
    proposal.requirements.some((requirement) => violationOf(latest, requirement))
  );
}

/** The state that the commit made: the catalog's, unless others have moved `main` or redefined the table since. */
function committed(latest: TableState, proposal: Proposal): CatalogOutcome {
  const { metadata } = proposal;
  const keys = ["current-snapshot-id", "current-schema-id", "default-spec-id", "format-version"] as const;
  const isAsProposed =
    addedSnapshots(proposal).length === 0 || keys.every((key) => latest.metadata[key] === metadata[key]);
  return { kind: "committed", state: isAsProposed ? latest : { metadata, metadataLocation: undefined } };
}
