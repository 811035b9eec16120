import { stringify } from "lossless-json";
import { assertWithin } from "../../../../lib/config/limits.ts";
import { type Field, findField, type PrimitiveType } from "../../../../lib/table/schema.ts";
import { NO_COUNTS } from "../../../../lib/tasks/statement.ts";
import type { TaskInput } from "../../../../lib/tasks/tasks.ts";
import { ORPHANED, type Orphan, sourceTableNames } from "../../../../lib/tasks/writer-tasks.ts";
import { type Column, Columns } from "./columns.ts";
import { type Origin, scalarOf } from "./encodings.ts";
import { type ChangeEvent, type Json, type JsonObject, Refusal } from "./envelope.ts";
import { type Cell, cellOf, placeholderTest } from "./values.ts";

type Input = TaskInput<"decodeEvents">;

/** Each is looked up in the table. */
const MAX_ORPHANS = 100;

/** A key's row, as far as the events tell. */
interface Row {
  /** By the column's index. */
  readonly cells: Cell[];
  /** The columns whose values are those of a stored row. */
  readonly unchanged: Set<Column>;
  /** The keys that this stored row may have, the likeliest last. */
  donors: (readonly Cell[])[];
}

/** The last that has happened to a key. Without a row, it is deleted. */
export interface Change {
  readonly key: readonly Cell[];
  readonly row: Row | undefined;
}

/** What a key had before an event: a row of earlier events, whatever is stored, or nothing. */
type Former = Row | { readonly storedAs: readonly Cell[] } | undefined;

/** Folds events, in their order, into one change for each key. */
export class Changes {
  readonly columns: Columns;
  readonly byKey = new Map<string, Change>();
  readonly counts = { ...NO_COUNTS };
  readonly orphans: Orphan[] = [];
  /** The texts of variants that nobody has checked yet. */
  readonly jsonTexts: { text: string; column: string; event: number }[] = [];
  truncates = false;
  readonly #input: Input;
  readonly #isPlaceholder: (json: Json) => boolean;
  /** What each delete took, by its `source`. A change of key is a delete and an insert that share one. */
  readonly #deleted = new Map<string | undefined, Former>();
  #sourceTable: string | undefined;
  #position = 0;

  constructor(input: Input) {
    this.#input = input;
    this.columns = new Columns(input);
    this.#isPlaceholder = placeholderTest(input.settings.placeholder);
  }

  add(event: ChangeEvent, position: number): void {
    const { operation, before, after, source } = event;
    if (!this.#isWanted(source)) return;
    this.#position = position;
    if (operation === "t") {
      this.truncates = true;
      this.byKey.clear();
      this.#deleted.clear();
    } else if (operation === "d") {
      this.counts.rowsDeleted++;
      this.#deleted.set(stringify(source), this.#delete(this.#wholeKey(event, "before")));
    } else {
      this.counts[operation === "u" ? "rowsUpdated" : "rowsInserted"]++;
      const key = this.#wholeKey(event, "after");
      const oldKey = operation === "u" && before ? this.#keyIn(event, before) : [null];
      const hasMoved = !oldKey.includes(null) && JSON.stringify(oldKey) !== JSON.stringify(key);
      const row = this.#rowOf(event, after ?? {}, key);
      const old = hasMoved ? this.#delete(oldKey) : undefined;
      if (row.unchanged.size > 0) {
        if (operation === "c") this.#completeInsert(event, position, key, row);
        else inherit(row, this.#formerOf(key), old);
      }
      this.byKey.set(JSON.stringify(key), { key, row });
    }
  }

  #completeInsert(event: ChangeEvent, position: number, key: readonly Cell[], row: Row): void {
    const [own, source] = [this.#formerOf(key), stringify(event.source)];
    const [lacking] = row.unchanged;
    if (lacking && !this.#deleted.has(source) && !(own && "cells" in own)) {
      if (!own) throw Object.assign(new Refusal("BAD_REQUEST", ORPHANED), { column: lacking.field.name });
      assertWithin(
        this.orphans.length + 1,
        MAX_ORPHANS,
        "or more inserts that lack a value, with no delete before them",
      );
      const values = this.#keyValues(event, event.after ?? {}).map(({ field, name, json }) =>
        scalarOf(json, event.schema?.get(name), field.type as PrimitiveType, this.#originOf(event, field)),
      );
      this.orphans.push({ event: position, column: lacking.field.name, key: values });
    }
    inherit(row, own, this.#deleted.get(source));
    this.#deleted.delete(source);
  }

  #formerOf(key: readonly Cell[]): Former {
    const change = this.byKey.get(JSON.stringify(key));
    return change || this.truncates ? change?.row : { storedAs: key };
  }

  #delete(key: readonly Cell[]): Former {
    const former = this.#formerOf(key);
    this.byKey.set(JSON.stringify(key), { key, row: undefined });
    return former;
  }

  #isWanted(source: JsonObject): boolean {
    const { sourceTables } = this.#input.settings;
    const names = sourceTableNames(source);
    const [name] = names;
    if (name === undefined) return true;
    if (sourceTables.size > 0) return names.some((each) => sourceTables.has(each));
    this.#sourceTable ??= name;
    if (name === this.#sourceTable) return true;
    throw new Refusal(
      "BAD_REQUEST",
      `it is of the table ${name}, and those before it of ${this.#sourceTable}; name the source tables to take`,
    );
  }

  #wholeKey(event: ChangeEvent, side: "before" | "after"): Cell[] {
    const row = event[side];
    const remedy =
      side === "before" ? "; the key must be the source table's primary key or replica identity" : "";
    if (!row)
      throw new Refusal("BAD_REQUEST", `its op is "${event.operation}", but it has no ${side}${remedy}`);
    const key = this.#keyIn(event, row);
    const lacking = this.#input.keys[key.indexOf(null)];
    if (!lacking) return key;
    throw Object.assign(new Refusal("BAD_REQUEST", `${side} has no value for this key column${remedy}`), {
      column: lacking.name,
    });
  }

  /** Null where the row lacks a part of it. */
  #keyIn(event: ChangeEvent, row: JsonObject): Cell[] {
    return this.#keyValues(event, row).map(({ name, json }) =>
      json === null ? null : inColumn(name, () => this.#cell(event, name, json).cell),
    );
  }

  #keyValues({ before }: ChangeEvent, row: JsonObject): { field: Field; name: string; json: Json }[] {
    const { keys, fields } = this.#input;
    return keys.map((field) => {
      const name = Object.hasOwn(row, field.name)
        ? field.name
        : Object.keys(row).find((each) => findField(fields, each)?.id === field.id);
      // A large key that has not changed is only in `before`.
      const known =
        name === undefined
          ? undefined
          : [row[name], before?.[name]].find((json) => !this.#isPlaceholder(json ?? null));
      return { field, name: name ?? field.name, json: known ?? null };
    });
  }

  #rowOf(event: ChangeEvent, after: JsonObject, key: readonly Cell[]): Row {
    const row: Row = { cells: [], unchanged: new Set(), donors: [] };
    for (const [name, json] of Object.entries(after)) {
      inColumn(name, () => {
        if (!this.#isPlaceholder(json)) {
          const { column, cell } = this.#cell(event, name, json);
          if (column && row.cells[column.index] !== undefined)
            throw new Refusal(
              "SCHEMA_MISMATCH",
              "the row has two columns of this name, which differ only in case",
            );
          if (column) row.cells[column.index] = cell;
          return;
        }
        const column = this.columns.of(name, null, event.schema?.get(name));
        const at = this.#input.keys.findIndex((each) => each.name === column?.field.name);
        if (column && at >= 0) row.cells[column.index] = key[at] ?? null;
        else if (column) row.unchanged.add(column);
      });
    }
    return row;
  }

  #cell(event: ChangeEvent, name: string, json: Json): { column: Column | undefined; cell: Cell } {
    const schema = event.schema?.get(name);
    const column = this.columns.of(name, json, schema);
    return {
      column,
      cell: column ? cellOf(json, schema, column.field, this.#originOf(event, column.field)) : null,
    };
  }

  #originOf({ source }: ChangeEvent, { name }: Field): Origin {
    return {
      settings: this.#input.settings,
      connector: source.connector,
      column: name,
      expectJson: (text) => this.jsonTexts.push({ text, column: name, event: this.#position }),
    };
  }
}

function inColumn<Result>(name: string, work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    if (error instanceof Refusal) error.column ??= name;
    throw error;
  }
}

/**
 * Gives a row the values that its key had or, if that had no row, those of the key that it was moved from. A key
 * that has a row before it is moved to can only mean that the move comes a second time.
 */
function inherit(row: Row, own: Former, old: Former): void {
  const donor = own && "cells" in own ? own : old;
  if (donor && "storedAs" in donor) row.donors = [donor.storedAs];
  else if (donor) {
    row.donors = donor.donors;
    for (const column of row.unchanged) {
      if (donor.unchanged.has(column)) continue;
      row.cells[column.index] = donor.cells[column.index] ?? null;
      row.unchanged.delete(column);
    }
  }
  if (own && "storedAs" in own) row.donors.push(own.storedAs);
  if (row.donors.length === 0) row.unchanged.clear();
}
