import { type Command, Option } from "commander";
import { CreateTableResponseSchema, TableFormat } from "../../clients/typescript/index.ts";
import { present } from "../../lib/errors.ts";
import { formatSchema } from "../../lib/table/schema.ts";
import { type Client, type ClientOptions, clientCommand, getTable, withClient } from "../client.ts";
import { HintedError, UsageError } from "../failure.ts";
import { openInput } from "../input/file.ts";
import { addInputOptions, type InputOptions } from "../input/options.ts";
import { rowsForNewTable } from "../input/rows.ts";
import { collectList, collectPair, examples } from "../options.ts";
import { describeStatement, writeRows } from "../write.ts";

export const FORMATS = { delta: TableFormat.DELTA, iceberg: TableFormat.ICEBERG };

interface CreateOptions extends ClientOptions, InputOptions {
  readonly format: keyof typeof FORMATS;
  readonly schema?: string;
  readonly from?: string;
  readonly partitionBy?: string[];
  readonly property?: Record<string, string>;
  readonly location?: string;
  readonly catalog?: string;
}

export function formatOption(): Option {
  return new Option("--format <format>", "the table format").choices(Object.keys(FORMATS)).default("delta");
}

export function registerCreate(program: Command): void {
  addInputOptions(clientCommand(program, "create <table>", "create a table, empty or from a file"))
    .addOption(new Option("--schema <ddl>", "the columns, with Spark's type names").conflicts("from"))
    .option("--from <file>", "take the columns and the first rows from a file; - is standard input")
    .addOption(formatOption())
    .option("--partition-by <column>", "a column, or on Iceberg a transform (repeatable)", collectList)
    .option("--property <name=value>", "a table property (repeatable)", collectPair)
    .option("--location <path>", "the table's folder on the server (default: in the warehouse)")
    .option(
      "--catalog <name>",
      "also enter it in this outside catalog; NAME:namespace.table gives it another name there",
    )
    .addHelpText(
      "after",
      examples(
        `create shop.orders --schema "id bigint not null, day date, total decimal(9,2)" --partition-by day`,
        "create shop.orders --from orders.csv --property delta.enableDeletionVectors=true",
        `create shop.events --from events.parquet --format iceberg --partition-by "day(at)"`,
      ),
    )
    .action((name: string, options: CreateOptions) =>
      withClient(options, (client) => create(client, name, options)),
    );
}

async function create(client: Client, name: string, options: CreateOptions): Promise<void> {
  const { from, partitionBy, location, catalog, property: properties } = options;
  const needsPlainNames =
    options.format === "delta" && (properties?.["delta.columnMapping.mode"] ?? "none") === "none";
  // The file is read first, so that a bad one leaves no table behind.
  const load =
    from === undefined
      ? undefined
      : await rowsForNewTable(client.run, await openInput(client.run, from, options), {
          needsPlainNames,
          hasUuid: options.format === "iceberg",
        });
  const schema = load ? formatSchema(load.fields) : options.schema;
  if (schema === undefined) throw new UsageError("give the columns with --schema, or a file with --from");
  const request = {
    table: name,
    format: FORMATS[options.format],
    schema,
    partitionBy,
    properties,
    location,
    catalog,
  };
  const reply = await client.tables.createTable(request, client.limits);
  const table = present(reply.table, "a table");
  const lines = [`Created ${table.name} (${table.schema}) at ${table.location}.`];
  if (load) {
    const loaded = await writeRows(client, table, options, { kind: "append" }, load.path).catch((error) => {
      throw new HintedError(
        error,
        `${table.name} was created. Load it with \`lakegate append\`, or drop it.`,
      );
    });
    lines.push(describeStatement(loaded));
    reply.table = await getTable(client, name, loaded.version);
  }
  await client.show(CreateTableResponseSchema, reply, lines);
}
