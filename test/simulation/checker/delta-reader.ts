import type { Definition, Redirect } from "./definition.ts";
import type { LiveFile } from "./history.ts";
import { type Folder, type Landing, type LogReader, namesIn, physicalRows } from "./log-reader.ts";
import type { Column, Row } from "./rows.ts";
import { vectorAt, vectorFileOf } from "./vectors.ts";

export interface Add {
  path: string;
  partitionValues: { p?: string; s?: string | null };
  deletionVector?: { pathOrInlineDv: string; offset: number };
}

interface Metadata {
  schemaString: string;
  configuration: Record<string, string>;
}

const REDIRECT_STATES: Record<string, Redirect["state"]> = {
  "ENABLE-REDIRECT-IN-PROGRESS": "enabling",
  "REDIRECT-READY": "ready",
  "DROP-REDIRECT-IN-PROGRESS": "dropping",
};

export function partitionOf({ partitionValues: { p, s } }: Add): Partial<Row> {
  return { ...(p !== undefined && { p: Number(p) }), ...(s !== undefined && { s }) };
}

export class DeltaReader implements LogReader {
  /** By path. */
  readonly live = new Map<string, { add: Add; file: LiveFile; needs: string[] }>();
  readonly #folder: Folder;
  /** By physical name. */
  #keys = new Map<string, Column>();
  #definition!: Definition;
  #next = 0;

  constructor(folder: Folder) {
    this.#folder = folder;
  }

  get nextLocation(): string {
    return `${this.#folder.location}/_delta_log/${String(this.#next).padStart(20, "0")}.json`;
  }

  /** The reader of a copy, which is known up to `last`. This table must still have the files of that version. */
  copyIn(folder: Folder, last: Landing): DeltaReader {
    const copy = new DeltaReader(folder);
    [copy.#keys, copy.#definition, copy.#next] = [new Map(this.#keys), last.definition, last.number + 1];
    for (const { add } of this.live.values()) copy.#add(add);
    return copy;
  }

  landed(location: string): Landing | undefined {
    if (location !== this.nextLocation) return undefined;
    const lines = this.#folder.read(location).toString().trim().split("\n");
    const actions = lines.map((line) => JSON.parse(line));
    const find = (kind: string) => actions.find((action) => action[kind])?.[kind];
    const [commitInfo, metadata, protocol] = ["commitInfo", "metaData", "protocol"].map(find);
    for (const { remove } of actions) if (remove) this.#remove(remove);
    if (metadata) this.#redefine(metadata);
    if (protocol) this.#definition = { ...this.#definition, protocol: JSON.stringify(protocol) };
    for (const { add } of actions) if (add) this.#add(add);
    const files = [...this.live.values()].map(({ file }) => file);
    return {
      number: this.#next++,
      definition: this.#definition,
      timestampMs: commitInfo.timestamp,
      names: namesIn(commitInfo.lakegate, commitInfo.userMetadata),
      files,
      rows: files.flatMap(({ rows }) => rows),
      needs: new Set([...this.live.values()].flatMap(({ needs }) => needs)),
    };
  }

  #redefine({ schemaString, configuration }: Metadata): void {
    const fields: { name: Column; metadata: Record<string, string> }[] = JSON.parse(schemaString).fields;
    const columns = fields.map(({ name, metadata }) => {
      const physicalName = metadata["delta.columnMapping.physicalName"] ?? name;
      if (!this.#keys.has(physicalName)) this.#keys.set(physicalName, name);
      return { name, key: this.#keys.get(physicalName) as Column, inFile: { name: physicalName } };
    });
    const properties = Object.entries(configuration);
    const constraints = properties.flatMap(([key, sql]) =>
      key.startsWith("delta.constraints.") ? [[key.split(".")[2], Number(sql.split("<>")[1])]] : [],
    );
    const stored = properties.find(([key]) => key.startsWith("delta.redirect"));
    const redirect = stored && JSON.parse(stored[1]);
    this.#definition = {
      columns,
      comment: fields[0].metadata.comment,
      watermark: configuration["etl.watermark"],
      constraints: Object.fromEntries(constraints),
      redirect: redirect && {
        state: REDIRECT_STATES[redirect.state],
        destination: JSON.parse(redirect.spec).destPath.replace(/^file:(\/\/)?/, ""),
      },
      protocol: this.#definition?.protocol,
    };
    // The same files may now give other rows.
    const adds = [...this.live.values()].map(({ add }) => add);
    this.live.clear();
    for (const add of adds) this.#add(add);
  }

  /** A file is known by its path and its vector together, so a remove with another vector would leave it live. */
  #remove(remove: Add): void {
    const path = decodeURIComponent(remove.path);
    const idOf = ({ deletionVector }: Add) => `${deletionVector?.pathOrInlineDv}@${deletionVector?.offset}`;
    const live = this.live.get(path);
    if (!live || idOf(live.add) !== idOf(remove))
      throw new Error(`it removes ${path}, which is not live like that`);
    this.live.delete(path);
  }

  #add(add: Add): void {
    const path = decodeURIComponent(add.path);
    if (this.live.has(path)) throw new Error(`it adds ${path}, which is live`);
    const { location, read } = this.#folder;
    const { deletionVector: vector } = add;
    const needs = [path, ...(vector ? [vectorFileOf(vector.pathOrInlineDv)] : [])].map(
      (each) => `${location}/${each}`,
    );
    const hidden = vector ? vectorAt(read(needs[1]), vector.offset) : [];
    const rows = physicalRows(this.#folder, needs[0], this.#definition, partitionOf(add)).filter(
      ({ position }) => !hidden.includes(position),
    );
    this.live.set(path, { add, file: { path, rows }, needs });
  }
}
