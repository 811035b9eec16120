import { Glue as Client, type Column as GlueColumn, type Table, type TableInput } from "@aws-sdk/client-glue";
import type { Environment } from "../environment.ts";
import { LakegateError, messageOf } from "../errors.ts";
import type { PointedState } from "../iceberg/catalog/pointer-catalog.ts";
import { httpUrlOf } from "../storage/remote/requests.ts";
import { awsCredentials } from "./aws.ts";
import type { CatalogParts } from "./catalogs.ts";
import { withoutSessionToken } from "./http-client.ts";
import type { Metastore, TableName } from "./metastore.ts";
import { type Column, changeOf, type Entry, METADATA_LOCATION, type NewEntry } from "./metastore-entry.ts";
import { allPages } from "./paging.ts";
import type { CatalogSettings } from "./settings.ts";
import { whileThrottled } from "./throttling.ts";

const TIMEOUTS = { connectionTimeout: 10_000, socketTimeout: 30_000 };
const MAX_MESSAGE_LENGTH = 500;
const MAX_COMMENT_LENGTH = 255;
/** A read that fails on the way is sent again. A write is not: only its caller can find out what became of it. */
const READ_TRIES = 3;
/** Someone may keep changing the entry in other ways than by a commit. */
const MAX_UPDATES = 3;
const NOT_FOUND = "EntityNotFoundException";
const THROTTLED = /^(Throttling|ThrottlingException|TooManyRequestsException|RequestLimitExceeded)$/;
/** What of an entry may be written. An update replaces all of it. */
const WRITABLE = [
  "Description",
  "Owner",
  "LastAccessTime",
  "LastAnalyzedTime",
  "Retention",
  "PartitionKeys",
  "TableType",
] as const;

/** The name of Glue's error, and whether it is an answer that rules out any effect. */
class GlueFailure extends LakegateError {
  readonly code: string;
  readonly isRefusal: boolean;

  constructor(label: string, action: string, error: unknown) {
    const { name: code = "Error", $metadata } = error as {
      name?: string;
      $metadata?: { httpStatusCode?: number };
    };
    const status = $metadata?.httpStatusCode;
    const words = withoutSessionToken(messageOf(error)).slice(0, MAX_MESSAGE_LENGTH);
    const detail = status
      ? `${label} answered ${code} when asked to ${action}: ${words}`
      : `could not reach ${label} to ${action}: ${words}`;
    super(code === "InvalidInputException" ? "BAD_REQUEST" : "STORAGE_UNAVAILABLE", detail);
    this.code = code;
    this.isRefusal = status !== undefined && status >= 400 && status < 500 && !/Timeout/.test(code);
  }
}

function unless(...codes: string[]): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof GlueFailure && codes.includes(error.code)) return undefined;
    throw error;
  };
}

/** The AWS Glue Data Catalog. An update names the version of the entry that it replaces. */
export class Glue implements Metastore {
  readonly label: string;
  readonly #client: Client;
  readonly #environment: Environment;
  readonly #catalog: { CatalogId: string | undefined };

  constructor({ name, url, options }: CatalogSettings, { env, environment }: CatalogParts) {
    const variable = env.AWS_ENDPOINT_URL_GLUE ? "AWS_ENDPOINT_URL_GLUE" : "AWS_ENDPOINT_URL";
    const endpoint = env[variable];
    this.label = `the Glue catalog ${name}`;
    this.#environment = environment;
    this.#catalog = { CatalogId: options["catalog-id"] };
    this.#client = new Client({
      region: new URL(url).hostname,
      ...(endpoint && { endpoint: httpUrlOf(variable, endpoint) }),
      credentials: awsCredentials(env),
      maxAttempts: 1,
      requestHandler: TIMEOUTS,
    });
  }

  databases(): Promise<string[]> {
    return allPages(this.label, async (NextToken) => {
      const page = await this.#read("list its databases", () =>
        this.#client.getDatabases({ ...this.#catalog, NextToken }),
      );
      return { names: page.DatabaseList?.flatMap(({ Name }) => Name ?? []) ?? [], next: page.NextToken };
    });
  }

  tables(DatabaseName: string): Promise<string[] | undefined> {
    return allPages(this.label, async (NextToken) => {
      const page = await this.#read(`list ${DatabaseName}`, () =>
        this.#client.getTables({ ...this.#catalog, DatabaseName, NextToken }),
      );
      return { names: page.TableList?.flatMap(({ Name }) => Name ?? []) ?? [], next: page.NextToken };
    }).catch(unless(NOT_FOUND));
  }

  async get(name: TableName): Promise<Entry | undefined> {
    const table = await this.#table(name);
    const { Location: location, SerdeInfo } = table?.StorageDescriptor ?? {};
    return (
      table && { parameters: table.Parameters ?? {}, location, serdeParameters: SerdeInfo?.Parameters ?? {} }
    );
  }

  async create({ namespace, table }: TableName, entry: NewEntry): Promise<void> {
    const { parameters, location, serdeParameters, columns, classes } = entry;
    const TableInput: TableInput = {
      Name: table,
      TableType: "EXTERNAL_TABLE",
      Parameters: parameters,
      StorageDescriptor: {
        Location: location,
        Columns: columns.map(glueColumn),
        InputFormat: classes.input,
        OutputFormat: classes.output,
        SerdeInfo: { SerializationLibrary: classes.serde, Parameters: serdeParameters },
      },
    };
    const send = () =>
      this.#call(`create ${namespace}.${table}`, () =>
        this.#client.createTable({ ...this.#catalog, DatabaseName: namespace, TableInput }),
      );
    if (await send().catch(unless(NOT_FOUND))) return;
    const database = { ...this.#catalog, DatabaseInput: { Name: namespace } };
    await this.#call(`create ${namespace}`, () => this.#client.createDatabase(database)).catch(
      unless("AlreadyExistsException"),
    );
    await send();
  }

  async swap(name: TableName, from: PointedState, to: PointedState): ReturnType<Metastore["swap"]> {
    const { parameters, columns } = changeOf(from, to);
    for (let updates = 1; ; updates++) {
      let table: Table | undefined;
      try {
        table = await this.#table(name);
      } catch (refused) {
        return { refused };
      }
      if (table?.Parameters?.[METADATA_LOCATION] !== from.metadataLocation) return "moved";
      // Without it, the update would replace whatever has come since.
      if (!table.VersionId)
        return {
          refused: new LakegateError("STORAGE_UNAVAILABLE", `${this.label} gives its entries no VersionId`),
        };
      const TableInput: TableInput = {
        ...Object.fromEntries(WRITABLE.map((key) => [key, table[key]])),
        Name: table.Name,
        Parameters: { ...table.Parameters, ...parameters },
        StorageDescriptor: {
          ...table.StorageDescriptor,
          ...(columns && { Columns: withComments(columns, table) }),
        },
      };
      // Glue would keep each earlier entry, up to a limit that a busy table reaches within days.
      const update = {
        ...this.#catalog,
        DatabaseName: name.namespace,
        TableInput,
        VersionId: table.VersionId,
        SkipArchive: true,
      };
      try {
        await this.#call(`commit to ${name.namespace}.${name.table}`, () => this.#client.updateTable(update));
        return "swapped";
      } catch (error) {
        if (!(error instanceof GlueFailure && error.isRefusal)) throw error;
        if (error.code !== "ConcurrentModificationException") return { refused: error };
        if (updates === MAX_UPDATES) return "moved";
      }
    }
  }

  async drop({ namespace, table }: TableName): Promise<void> {
    const entry = { ...this.#catalog, DatabaseName: namespace, Name: table };
    await this.#call(`drop ${namespace}.${table}`, () => this.#client.deleteTable(entry)).catch(
      unless(NOT_FOUND),
    );
  }

  close(): void {
    this.#client.destroy();
  }

  async #table({ namespace, table }: TableName): Promise<Table | undefined> {
    const entry = { ...this.#catalog, DatabaseName: namespace, Name: table };
    return (
      await this.#read(`load ${namespace}.${table}`, () => this.#client.getTable(entry)).catch(
        unless(NOT_FOUND),
      )
    )?.Table;
  }

  async #read<Reply>(action: string, send: () => Promise<Reply>): Promise<Reply> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.#call(action, send);
      } catch (error) {
        if (tries === READ_TRIES || (error as GlueFailure).isRefusal) throw error;
      }
    }
  }

  async #call<Reply>(action: string, send: () => Promise<Reply>): Promise<Reply> {
    const answer = await whileThrottled(
      this.#environment,
      () => send().catch((error: unknown) => new GlueFailure(this.label, action, error)),
      (each) => (each instanceof GlueFailure && THROTTLED.test(each.code) ? 0 : undefined),
    );
    if (answer instanceof GlueFailure) throw answer;
    return answer;
  }
}

/** Someone may have commented a column in Glue alone. */
function withComments(columns: readonly Column[], { StorageDescriptor }: Table): GlueColumn[] {
  const earlier = new Map(StorageDescriptor?.Columns?.map(({ Name, Comment }) => [Name, Comment]));
  return columns.map((column) =>
    glueColumn({ ...column, comment: column.comment ?? earlier.get(column.name) }),
  );
}

function glueColumn({ name, type, comment, fieldId, isOptional }: Column): GlueColumn {
  const facts = {
    "iceberg.field.id": String(fieldId),
    "iceberg.field.optional": String(isOptional),
    "iceberg.field.current": "true",
  };
  return {
    Name: name,
    Type: type,
    Comment: comment?.replace(/\s+/g, " ").slice(0, MAX_COMMENT_LENGTH),
    Parameters: fieldId === undefined ? undefined : facts,
  };
}
