import { z } from "zod";
import type { Answer, ManagingCatalog, Proposal, Ratified } from "../../delta/managed/catalog.ts";
import { LakegateError } from "../../errors.ts";
import { formatJson } from "../../iceberg/metadata/json.ts";
import type { HttpClient, HttpReply } from "../http-client.ts";
import { deltaTablePath } from "./api.ts";
import { folderOf } from "./entry.ts";
import { publishedUpdate, updatesOf } from "./updates.ts";

const CONFLICT = 409;
/** A time-out, which a proxy may send while the catalog still works. */
const TIMED_OUT = [408, 499];

const versionShape = z.union([z.number().int(), z.bigint()]).transform(BigInt);
const tableShape = z.object({
  metadata: z.object({ "table-uuid": z.string(), location: z.string() }),
  // A name must not lead out of the folder of staged commits.
  commits: z
    .array(z.object({ version: versionShape, "file-name": z.string().regex(/^\w[\w.-]*$/) }))
    .nullish(),
  "latest-table-version": versionShape,
});

/** One `catalogManaged` table, through version 1.0 of Unity Catalog's API for Delta clients. */
export class ManagedTable implements ManagingCatalog {
  readonly label: string;
  readonly fixedProperties = [
    "io.unitycatalog.tableId",
    "delta.checkpointPolicy",
    "delta.checkpoint.writeStatsAsJson",
    "delta.checkpoint.writeStatsAsStruct",
    "delta.enableDeletionVectors",
    "delta.enableInCommitTimestamps",
  ];
  readonly #client: HttpClient;
  readonly #name: string;
  readonly #uuid: string;
  readonly #root: string;

  constructor(client: HttpClient, name: string, uuid: string, root: string) {
    this.label = client.label;
    this.#client = client;
    this.#name = name;
    this.#uuid = uuid;
    this.#root = root;
  }

  async ratified(): Promise<Ratified> {
    const name = this.#name;
    const table = await this.#client.lookUp(deltaTablePath(name), tableShape, `load ${name}`);
    if (!table) throw new LakegateError("TABLE_NOT_FOUND", `${this.label} has no table ${name}`);
    const { metadata, commits, "latest-table-version": latest } = table;
    if (metadata["table-uuid"] !== this.#uuid || folderOf(metadata.location) !== this.#root)
      throw new LakegateError(
        "TABLE_REPLACED",
        `${name} in ${this.label} is now another table; register it again`,
      );
    const staged = new Map(commits?.map((commit) => [commit.version, commit["file-name"]]));
    if ([...staged.keys()].some((version) => version > latest || version <= latest - BigInt(staged.size)))
      throw new LakegateError(
        "STORAGE_UNAVAILABLE",
        `the commits that ${this.label} lists for ${name} do not lead to version ${latest}`,
      );
    return { latest, staged };
  }

  async propose(proposal: Proposal): Promise<Answer> {
    const reply = await this.#update(updatesOf(proposal));
    const { status } = reply;
    if (status === 200) {
      // A gateway's page of its own is no ratification.
      this.#client.read(tableShape, reply);
      return { kind: "ratified" };
    }
    const error = this.#client.failure(`commit to ${this.#name}`, reply);
    if (status < 400 || status >= 500 || TIMED_OUT.includes(status)) throw error;
    return { kind: status === CONFLICT ? "conflict" : "refused", error };
  }

  async reportPublished(version: bigint): Promise<void> {
    const reply = await this.#update([publishedUpdate(version)]);
    if (reply.status !== 200)
      throw this.#client.failure(`note version ${version} of ${this.#name} as published`, reply);
  }

  #update(updates: readonly object[]): Promise<HttpReply> {
    const requirements = [{ type: "assert-table-uuid", uuid: this.#uuid }];
    return this.#client.send(deltaTablePath(this.#name), { body: formatJson({ requirements, updates }) });
  }
}
