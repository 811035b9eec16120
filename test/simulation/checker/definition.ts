import type { FileColumn } from "./codecs.ts";
import type { Column, Row } from "./rows.ts";

export interface TableColumn {
  readonly name: Column;
  /** The name that it was made with, which no rename changes. The checker's rows go by it. */
  readonly key: Column;
  readonly inFile: FileColumn;
}

export interface Redirect {
  readonly state: "enabling" | "ready" | "dropping";
  readonly destination: string;
}

export type RedirectState = Redirect["state"] | "none";

/** All of a table but its rows. */
export interface Definition {
  readonly columns: readonly TableColumn[];
  /** Of the first column. */
  readonly comment?: string | undefined;
  /** The property `etl.watermark`, which means nothing to a write. */
  readonly watermark?: string | undefined;
  /** By name, the id that each forbids. */
  readonly constraints: Readonly<Record<string, number>>;
  readonly redirect?: Redirect | undefined;
  readonly protocol: string;
}

export const LEGAL_MOVES: Record<RedirectState, readonly RedirectState[]> = {
  none: ["enabling"],
  enabling: ["ready", "none"],
  ready: ["dropping"],
  dropping: ["none"],
};

export function stateOf({ redirect }: Definition): RedirectState {
  return redirect?.state ?? "none";
}

export function has({ columns }: Definition, name: Column): boolean {
  return columns.some((column) => column.name === name);
}

export function withColumn(definition: Definition, name: Column): Definition {
  if (has(definition, name)) return definition;
  return { ...definition, columns: [...definition.columns, { name, key: name, inFile: { name } }] };
}

/** `names` gives the new name for each old one that changes. */
export function renamed(definition: Definition, names: Partial<Record<Column, Column>>): Definition {
  const columns = definition.columns.map((column) => ({
    ...column,
    name: names[column.name] ?? column.name,
  }));
  return { ...definition, columns };
}

export function breaksConstraint({ constraints }: Definition, { id }: Row): boolean {
  return Object.values(constraints).includes(id);
}

/** Whether each name in `earlier` still means the same column. */
export function keepsNames(earlier: Definition, later: Definition): boolean {
  return earlier.columns.every(({ name, key }) =>
    later.columns.some((each) => each.name === name && each.key === key),
  );
}

/** A row as a caller sees it. */
export function named<Each extends Row>(row: Each, { columns }: Definition): Each {
  return moved(row, columns, "key", "name");
}

/** A caller's row as the checker holds it. */
export function keyed(row: Row, { columns }: Definition): Row {
  return moved(row, columns, "name", "key");
}

function moved<Each extends Row>(
  row: Each,
  all: Definition["columns"],
  from: "key" | "name",
  to: "key" | "name",
) {
  const columns = all.filter(({ name, key }) => name !== key);
  if (columns.length === 0) return row;
  const gone = columns.map((column) => [column[from], null]);
  const come = columns.map((column) => [column[to], row[column[from]]]);
  return { ...row, ...Object.fromEntries([...gone, ...come]) } as Each;
}

/** What requests decide. */
export function showDefinition({ columns, comment, watermark, constraints }: Definition): string {
  const names = columns.map(({ name, key }) => (name === key ? name : `${key} as ${name}`));
  return `${names}; comment ${comment}; watermark ${watermark}; constraints ${Object.entries(constraints).sort()}`;
}

/** A transaction may be refused for crossing a change of this. */
export function meaningOf(definition: Definition): string {
  const { protocol, columns } = definition;
  const physicalNames = columns.map(({ inFile }) => `${inFile.name}/${inFile.id}`);
  return `${showDefinition({ ...definition, watermark: "" })} ${physicalNames} ${stateOf(definition)} ${protocol}`;
}
