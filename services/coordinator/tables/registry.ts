import { type ZodType, z } from "zod";
import { LIMITS } from "../../../lib/config/limits.ts";
import { LakegateError } from "../../../lib/errors.ts";
import { isAbsolute, joinLocation, relativeTo } from "../../../lib/storage/location.ts";
import { callForEach } from "../../../lib/storage/parallel.ts";
import { type Link, RecordChain, sequenceOf } from "../../../lib/storage/record-chain.ts";
import type { Context } from "../engine/context.ts";

const NAME_PART = /^[\p{L}\p{N}][\p{L}\p{N}_-]*$/u;

const entrySchema = z.object({
  tableId: z.string(),
  format: z.enum(["delta", "iceberg"]),
  /** Stored relative to the warehouse if it lies inside, so that a warehouse can be moved. */
  location: z.string(),
  options: z.record(z.string(), z.string()).optional(),
  /** Lakegate chose the folder, so everything in it is the table's. */
  ownsFolder: z.boolean(),
  /** Lakegate made the table, in whatever folder. Records of earlier releases lack it. */
  isCreated: z.boolean().optional(),
  namedMs: z.number().optional(),
  /** The table was made in a folder that held files, none newer than this. They are its own only once committed. */
  foundUntilMs: z.number().optional(),
});

const recordSchema = z.object({
  formatVersion: z.literal(1),
  recordId: z.string(),
  /** Null once the table is dropped. */
  table: entrySchema.nullable(),
});

export type TableEntry = z.infer<typeof entrySchema>;
/** What a name stands for, as of one record. */
export type Binding = Link<z.infer<typeof recordSchema>>;

/** Names to tables: a chain of conditional records for each name, in the warehouse. */
export class Registry {
  readonly #context: Context;
  readonly #warehouse: string;
  readonly #folder: string;
  readonly #schema: ZodType<Binding["content"]>;

  constructor(context: Context, warehouse: string) {
    this.#context = context;
    this.#warehouse = warehouse;
    this.#schema = recordSchema.transform(({ table, ...record }) => ({
      ...record,
      table: table && {
        ...table,
        location: isAbsolute(table.location) ? table.location : joinLocation(warehouse, table.location),
      },
    }));
    this.#folder = joinLocation(warehouse, "_lakegate", "registry", "tables");
  }

  /** Undefined if the name was never used. */
  async lookUp(name: string, known?: Binding): Promise<Binding | undefined> {
    const link = await this.#chain(name).latest(known);
    if (!link || link.content) return link;
    throw new LakegateError(
      "TABLE_CORRUPT",
      `${link.damage.detail}; drop ${name}, and register its folder again`,
    );
  }

  /** Frees a name whose last record is damaged. False if it is not. */
  async clearDamage(name: string): Promise<boolean> {
    const link = await this.#chain(name).latest();
    return link !== undefined && !link.content && (await this.bind(name, link, null)) !== undefined;
  }

  /** Undefined if the name has changed since `previous`. */
  async bind(
    name: string,
    previous: Pick<Binding, "sequence"> | undefined,
    table: TableEntry | null,
  ): Promise<Binding | undefined> {
    const content = { formatVersion: 1, recordId: this.#context.environment.uuid(), table } as const;
    const stored = table && {
      ...table,
      location: relativeTo(this.#warehouse, table.location) ?? table.location,
    };
    const link = await this.#chain(name).append(previous, { ...content, table: stored });
    return link && { ...link, content };
  }

  /** Up to `limit` tables whose names sort after `after`, of one namespace or of all. Damaged names are left out. */
  async list(options: {
    namespace?: string;
    after?: string;
    where?: (name: string) => boolean;
    limit: number;
  }): Promise<[string, TableEntry][]> {
    const { namespace, after = "", where = () => true, limit } = options;
    const newest = new Map<string, number>();
    for (const object of await this.#context.storage.list(this.#folder, { recursive: true })) {
      const [name = "", file = ""] = object.name.split("/");
      const sequence = sequenceOf(file);
      const isWanted = name > after && (!namespace || name.slice(0, name.lastIndexOf(".")) === namespace);
      if (isWanted && sequence !== undefined) newest.set(name, sequence);
    }
    const names = [...newest.keys()].filter(where).sort();
    const tables: [string, TableEntry][] = [];
    for (let start = 0; start < names.length && tables.length < limit; start += limit) {
      const page = names.slice(start, start + limit);
      const links = await callForEach(page, undefined, (name) =>
        this.#chain(name).read(newest.get(name) ?? 0),
      );
      for (const [index, link] of links.entries()) {
        if (link && !link.content)
          this.#context.logger.warn({ err: link.damage }, "a table's record is damaged");
        if (link?.content?.table) tables.push([page[index] as string, link.content.table]);
      }
    }
    return tables.slice(0, limit);
  }

  #chain(name: string): RecordChain<Binding["content"]> {
    splitName(name);
    return new RecordChain(this.#context.storage, joinLocation(this.#folder, name), this.#schema);
  }
}

/** Splits `namespace.table`. A namespace may have dots of its own. Each part is safe as a folder's name. */
export function splitName(name: string): { namespace: string; table: string } {
  const parts = name.split(".");
  if (
    parts.length < 2 ||
    !parts.every((part) => NAME_PART.test(part)) ||
    Buffer.byteLength(name) > LIMITS.nameCharacters
  ) {
    throw new LakegateError(
      "BAD_REQUEST",
      `${JSON.stringify(name.slice(0, LIMITS.nameCharacters))} is not a table name: write namespace.table, ` +
        `each of letters, digits, _ and -, and starting with a letter or digit`,
    );
  }
  return { namespace: parts.slice(0, -1).join("."), table: parts.at(-1) as string };
}

/** Whether Lakegate could have a table, or a namespace, whose name has these parts. */
export function isValidName(parts: readonly string[], kind: "table" | "namespace"): boolean {
  try {
    return Boolean(validName(parts, kind));
  } catch {
    return false;
  }
}

/** The parts joined by dots. Throws `BAD_REQUEST` if Lakegate cannot give anything that name. */
export function validName(parts: readonly string[], kind: "table" | "namespace"): string {
  const dotted = parts.find((part) => part.includes("."));
  if (dotted !== undefined) {
    throw new LakegateError(
      "BAD_REQUEST",
      `${JSON.stringify(dotted)} holds a dot, which only separates the parts of a name`,
    );
  }
  const name = parts.join(".");
  splitName(kind === "table" ? name : `${name}.t`);
  return name;
}
