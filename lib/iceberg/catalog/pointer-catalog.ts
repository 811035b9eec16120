import { LOST, type PendingWrite, settleOnce } from "../../catalog/committer.ts";
import type { Environment } from "../../environment.ts";
import { hasReason, LakegateError } from "../../errors.ts";
import { confine, isAbsolute, joinLocation, normalizeLocation, relativeTo } from "../../storage/location.ts";
import type { Storage } from "../../storage/storage.ts";
import { decodeMetadata } from "../metadata/codec.ts";
import { TablePaths } from "../metadata/paths.ts";
import type { TableMetadata } from "../metadata/shapes.ts";
import { asksToTrimMetadata } from "../retention/policy.ts";
import { logPrevious } from "../update/apply.ts";
import {
  type Catalog,
  type CatalogOutcome,
  type NewState,
  type Proposal,
  pastTelling,
  type TableState,
  traceOf,
} from "./catalog.ts";
import {
  encodeMetadataFile,
  fileNumber,
  isMetadataFile,
  loggedUris,
  METADATA_FOLDER,
  nameOf,
  wantsGzip,
} from "./metadata-files.ts";
import { OutsideTable } from "./outside.ts";

/** Whoever commits may delete the file that the pointer has just named. */
const MAX_LOAD_ATTEMPTS = 5;

/** A metadata file, by the name that a catalog holds. */
export interface PointedState extends TableState {
  readonly metadataLocation: string;
}

/** A catalog's entry for one table: the location of its metadata file. */
export interface Pointer {
  /** Throws `TABLE_NOT_FOUND`. */
  read(): Promise<string>;
  /** Moves it if it still names `from`. A `refused` request has had no effect. One that throws may have any. */
  swap(from: PointedState, to: PointedState): Promise<"swapped" | "moved" | { readonly refused: unknown }>;
}

/** The name and bytes of a metadata file that no other writer can choose. */
export function newMetadataFile(
  root: string,
  metadata: TableMetadata,
  number: number,
  environment: Environment,
) {
  const suffix = `${wantsGzip(metadata) ? ".gz" : ""}.metadata.json`;
  const path = `${METADATA_FOLDER}/${String(number).padStart(5, "0")}-${environment.uuid()}${suffix}`;
  const state: PointedState = { metadata, metadataLocation: new TablePaths(root, metadata).uriOf(path) };
  return {
    state,
    location: joinLocation(root, path),
    bytes: encodeMetadataFile(metadata, wantsGzip(metadata)),
  };
}

/** One table of a catalog that holds only a pointer, such as Glue or Hive: a commit writes a file, and moves that. */
export class PointerTable extends OutsideTable implements Catalog {
  readonly #pointer: Pointer;
  readonly #storage: Storage;
  readonly #environment: Environment;

  constructor(pointer: Pointer, storage: Storage, environment: Environment, name: string, root: string) {
    super(storage, name, root);
    this.#pointer = pointer;
    this.#storage = storage;
    this.#environment = environment;
  }

  protected async read(known?: TableState): Promise<PointedState> {
    let missing: string | undefined;
    for (let attempt = 0; attempt < MAX_LOAD_ATTEMPTS; attempt++) {
      const metadataLocation = await this.#pointer.read();
      if (metadataLocation === known?.metadataLocation) return known as PointedState;
      if (metadataLocation === missing) break;
      const path = relativeTo(this.root, normalizeLocation(metadataLocation));
      if (path === undefined) {
        const detail = `the metadata of ${this.name} is at ${metadataLocation}, outside its folder ${this.root}`;
        throw new LakegateError(known ? "TABLE_REPLACED" : "PATH_OUTSIDE_TABLE", detail);
      }
      const bytes = await this.#storage.read((await confine(this.#storage, this.root, path)).location);
      missing = metadataLocation;
      if (!bytes) continue;
      const metadata = decodeMetadata(bytes, metadataLocation, known?.metadata);
      this.assertInPlace(metadata.location);
      return { metadata, metadataLocation };
    }
    throw new LakegateError("TABLE_CORRUPT", `${missing}, the metadata of ${this.name}, is missing`);
  }

  propose(known: TableState, proposal: Proposal): PendingWrite<NewState> {
    this.assertUnrefused(known);
    const base = known as PointedState;
    const metadata = logPrevious(proposal.metadata, base.metadata, base.metadataLocation);
    const number = fileNumber(nameOf(base.metadataLocation)) + 1;
    const { state, location, bytes } = newMetadataFile(this.root, metadata, number, this.#environment);
    let swaps = 0;
    return settleOnce<NewState>(async () => {
      const earlier = swaps > 0 && outcomeIn(await this.read(base), base, state, proposal);
      if (earlier) return earlier;
      if (swaps === 0) await this.#storage.put(location, bytes);
      const isFirst = swaps++ === 0;
      const answer = await this.#pointer.swap(base, state);
      if (answer === "swapped") return this.#landed(base, state);
      // Something on the way may have sent the request twice, and this may be the answer to the second.
      const latest = await this.read(base).catch((error: unknown) => {
        const isGone = hasReason(error, "TABLE_NOT_FOUND", "TABLE_REPLACED");
        if (!isFirst || (answer === "moved" && !isGone)) throw error;
      });
      const outcome = latest && outcomeIn(latest, base, state, proposal);
      if (outcome && (outcome.kind === "committed" || !isFirst)) return outcome;
      if (!isFirst)
        throw answer === "moved" ? new Error(`${this.name} has moved and come back`) : answer.refused;
      if (answer !== "moved") this.noteRefusal(base, answer.refused);
      await this.#storage.delete(location).catch(() => {});
      return LOST;
    });
  }

  /** Where the table asks for it, deletes the files that have left its log. One that stays does no harm. */
  async #landed(base: PointedState, state: PointedState): Promise<CatalogOutcome> {
    const logged = new Set(loggedUris(state.metadata));
    const paths = new TablePaths(this.root, state.metadata);
    const left = asksToTrimMetadata(state.metadata.properties)
      ? loggedUris(base.metadata).filter((uri) => !logged.has(uri))
      : [];
    await Promise.allSettled(
      left.map(async (uri) => {
        const path = paths.pathOf(uri);
        if (isAbsolute(path) || !isMetadataFile(path)) return;
        const found = await confine(this.#storage, this.root, path);
        if (found.path === path) await this.#storage.delete(found.location);
      }),
    );
    return { kind: "committed", state };
  }
}

/** Undefined while the pointer names the base, so that the commit could still land. */
function outcomeIn(
  latest: PointedState,
  base: PointedState,
  ours: PointedState,
  proposal: Proposal,
): CatalogOutcome | undefined {
  if (latest.metadataLocation === base.metadataLocation) return undefined;
  const line = [...loggedUris(latest.metadata), latest.metadataLocation].map(nameOf);
  const trace = traceOf(proposal, latest.metadata);
  if (line.includes(nameOf(ours.metadataLocation)) || trace === "landed")
    return { kind: "committed", state: ours };
  return line.includes(nameOf(base.metadataLocation)) || trace === "absent"
    ? LOST
    : pastTelling(ours.metadataLocation);
}
