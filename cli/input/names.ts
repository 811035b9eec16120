import { type Field, findField } from "../../lib/table/schema.ts";

/** What a Delta table without column mapping cannot have in a name. */
const RESERVED = /[\s,;{}()=]+/g;

const lettersOf = (name: string): string =>
  name.normalize("NFC").toLowerCase().replace(RESERVED, "").replace(/[_-]/g, "");

/** `Total (EUR)` becomes `Total_EUR`, which `matchField` finds by the same heading. */
export function plainName(heading: string): string {
  return heading.split(RESERVED).filter(Boolean).join("_") || heading;
}

/** The column that a heading stands for: `Seen At` is `seen_at`, unless it could be another too. */
export function matchField(fields: readonly Field[], heading: string): Field | undefined {
  const exact = findField(fields, heading);
  if (exact || heading === "") return exact;
  const [alike, another] = fields.filter(({ name }) => lettersOf(name) === lettersOf(heading));
  return another ? undefined : alike;
}
