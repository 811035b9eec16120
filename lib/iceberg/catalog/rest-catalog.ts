import { z } from "zod";
import { LOST, type PendingWrite, settleOnce } from "../../catalog/committer.ts";
import { LakegateError } from "../../errors.ts";
import { normalizeLocation } from "../../storage/location.ts";
import { metadataFromJson, sharing } from "../metadata/codec.ts";
import { formatJson } from "../metadata/json.ts";
import type { TableMetadata } from "../metadata/shapes.ts";
import { addedSnapshots, type CreateRequest } from "../update/request.ts";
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
import type { Neighbours } from "./neighbours.ts";
import { type RestClient, type RestReply, readReply } from "./rest-client.ts";

const CONFLICT = 409;
/** Answers that mean the catalog did not act on the request. */
const REFUSALS = [400, 401, 403, 404, 405, 406, 413, 419, 422];

const tableShape = z.object({ "metadata-location": z.string().nullish(), metadata: z.unknown() });

interface RestState extends TableState {
  readonly etag?: string | undefined;
}

/** One table of a REST catalog. */
export class RestCatalog implements Catalog {
  readonly #client: RestClient;
  readonly #name: string;
  readonly #namespace: string[];
  readonly #table: string;
  readonly #root: string | undefined;
  readonly #neighbours: Neighbours | undefined;
  /** Why the last commit was refused. It is `lost` to its sender, whose next try then learns the cause. */
  #refusal: { base: TableState; error: LakegateError } | undefined;

  /** `name` is `namespace.table`; a namespace may have several levels. `root` is where the table must stay. */
  constructor(client: RestClient, name: string, root?: string, neighbours?: Neighbours) {
    const parts = name.split(".");
    if (parts.length < 2 || parts.includes("")) {
      throw new LakegateError("BAD_REQUEST", `${name} is not a name of the form namespace.table`);
    }
    this.#client = client;
    this.#name = name;
    this.#root = root;
    this.#neighbours = neighbours;
    this.#table = parts.pop() as string;
    this.#namespace = parts;
  }

  /** Also makes the namespace if it is missing. */
  async create(request: CreateRequest): Promise<TableState> {
    const path = `${await this.#client.namespacePath(this.#namespace)}/tables`;
    const send = () => this.#client.send(path, { body: formatJson({ ...request, name: this.#table }) });
    let reply = await send();
    if (reply.status === 404) {
      const body = formatJson({ namespace: this.#namespace, properties: {} });
      const made = await this.#client.send(await this.#client.namespacePath(), { body });
      if (made.status !== 200 && made.status !== CONFLICT)
        throw this.#client.failure("create a namespace", made);
      reply = await send();
    }
    if (reply.status === CONFLICT) {
      throw new LakegateError("ALREADY_EXISTS", `the REST catalog already has a table ${this.#name}`);
    }
    if (reply.status !== 200) throw this.#client.failure(`create ${this.#name}`, reply);
    return this.#stateIn(reply);
  }

  async load(known?: RestState): Promise<TableState> {
    const reply = await this.#client.send(await this.#path(), { etag: known?.etag });
    if (reply.status === 304 && known) return known;
    if (reply.status === 404) {
      throw new LakegateError("TABLE_NOT_FOUND", `the REST catalog has no table ${this.#name}`);
    }
    if (reply.status !== 200) throw this.#client.failure(`load ${this.#name}`, reply);
    const state = this.#stateIn(reply, known);
    if (this.#root !== undefined && normalizeLocation(state.metadata.location) !== this.#root) {
      throw new LakegateError(
        "TABLE_REPLACED",
        `${this.#name} is no longer at ${this.#root}; register it again`,
      );
    }
    return state;
  }

  propose(base: TableState, proposal: Proposal): PendingWrite<NewState> {
    const refusal = this.#refusal;
    this.#refusal = undefined;
    if (refusal?.base === base) throw refusal.error;
    const { requirements, updates } = proposal;
    const identifier = { namespace: this.#namespace, name: this.#table };
    const body = formatJson({ identifier, requirements, updates });
    return settleOnce<NewState>(async (isFirst) => {
      // Looking first spares a catalog that would fail on a repeat of what it has already.
      const earlier = isFirst ? undefined : outcomeIn(await this.load(), proposal);
      if (earlier) return earlier;
      const reply = await this.#client.send(await this.#path(), { body });
      if (reply.status === 200) return committed(this.#stateIn(reply), proposal);
      const error = this.#client.failure(`commit to ${this.#name}`, reply);
      if (reply.status !== CONFLICT && !REFUSALS.includes(reply.status)) throw error;
      // Something on the way may have sent the request twice, and this may be the answer to the second.
      const latest = await this.load().catch(() => undefined);
      const outcome = latest && outcomeIn(latest, proposal);
      if (outcome && !(isFirst && outcome.kind === "unknown")) return outcome;
      if (!isFirst) throw error;
      if (reply.status !== CONFLICT) this.#refusal = { base, error };
      return LOST;
    });
  }

  /** Lakegate has taken nothing over. */
  async assertUndiverged(): Promise<void> {}

  async otherHeads(state: TableState): Promise<TableMetadata[]> {
    return (await this.#neighbours?.otherHeads(state)) ?? [];
  }

  /** The catalog looks after its own metadata files. */
  async trim(): Promise<void> {}

  async #path(): Promise<string> {
    return `${await this.#client.namespacePath(this.#namespace)}/tables/${encodeURIComponent(this.#table)}`;
  }

  #stateIn(reply: RestReply, known?: TableState): RestState {
    const { "metadata-location": location, metadata } = readReply(tableShape, reply);
    if (location && location === known?.metadataLocation) return known;
    const source = `the metadata of ${this.#name}`;
    const parsed = metadataFromJson(metadata, source);
    return {
      metadata: known ? sharing(parsed, known.metadata) : parsed,
      metadataLocation: location ?? undefined,
      etag: reply.etag,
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
