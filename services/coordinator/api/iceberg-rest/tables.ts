import { invariant } from "../../../../lib/errors.ts";
import type { TableState } from "../../../../lib/iceberg/catalog/catalog.ts";
import { IcebergFormat } from "../../../../lib/iceberg/format.ts";
import { IcebergLog } from "../../../../lib/iceberg/log/log.ts";
import { metadataToJson } from "../../../../lib/iceberg/metadata/codec.ts";
import { formatJson } from "../../../../lib/iceberg/metadata/json.ts";
import { sha256 } from "../../../../lib/sha256.ts";
import type { Catalog } from "../../operations/catalog.ts";
import { lookUpSettled } from "../../operations/rename.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { isValidName } from "../../tables/registry.ts";
import { noSuchTable } from "./errors.ts";
import type { Answer } from "./route.ts";

export function icebergFormat({ formats }: Catalog): IcebergFormat {
  invariant(formats.iceberg instanceof IcebergFormat, "the Iceberg format is Lakegate's own");
  return formats.iceberg;
}

/** The Iceberg table of a name. To the REST protocol, a Delta table does not exist. */
export async function findTable(
  catalog: Catalog,
  identifier: readonly string[],
): Promise<{ table: string; tableId: string }> {
  const name = identifier.join(".");
  const entry = isValidName(identifier, "table")
    ? (await lookUpSettled(catalog, name))?.content.table
    : undefined;
  if (entry?.format !== "iceberg") throw noSuchTable(name);
  return { table: name, tableId: entry.tableId };
}

export async function useTable<Result>(
  catalog: Catalog,
  identifier: readonly string[],
  work: (table: OpenTable, log: IcebergLog) => Promise<Result>,
): Promise<Result> {
  const { table: name } = await findTable(catalog, identifier);
  return catalog.tables.use({ table: name }, (table) => {
    if (!(table.log instanceof IcebergLog)) throw noSuchTable(name);
    return work(table, table.log);
  });
}

/** A table that is only staged has no metadata location. */
export function tableAnswer({ metadata, metadataLocation }: TableState, knownTag?: string): Answer {
  const identity = `${metadata["table-uuid"]} ${metadataLocation}`;
  const tag = metadataLocation && `"${sha256(identity, "base64url")}"`;
  if (tag && tag === knownTag) return { status: 304, tag };
  const text = formatJson({ "metadata-location": metadataLocation, metadata: metadataToJson(metadata) });
  return { status: 200, text, tag };
}
