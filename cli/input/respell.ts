import type { DataType } from "../../lib/table/schema.ts";
import { plainTime } from "./dates.ts";
import { meansMissing, type Notation } from "./notation.ts";
import { Cell, quote, type Raw } from "./records.ts";
import { ValueError } from "./typed.ts";

const TRUTH = /^(?:(true|t|yes|y|1)|false|f|no|n|0)$/i;
const SPREADSHEET_DAY = /^\d{5}([.,]\d+)?$/;

/**
 * A value of a column that is not text, in the plain spelling that `toTyped` reads. What cannot be respelled
 * is left for `toTyped` to refuse. `type` is undefined while it is being inferred.
 */
export function respell(raw: Raw, type: DataType | undefined, notation: Notation | undefined): Raw {
  if (!(raw instanceof Cell) && typeof raw !== "string") {
    return type?.kind === "boolean" && raw !== null && TRUTH.test(String(raw))
      ? toPlain(String(raw), type)
      : raw;
  }
  const text = (raw instanceof Cell ? raw.text : raw).trim();
  if (text === "" || meansMissing(text)) return null;
  if (!notation) return raw instanceof Cell ? new Cell(toPlain(text, type)) : toPlain(text, type);
  const plain = notation.toPlain(text);
  if (plain !== undefined)
    return new Cell(type?.kind === "date" ? plain.replace(/T00:00(:00(\.0+)?)?$/, "") : plain);
  if (notation.family === "date" && SPREADSHEET_DAY.test(text)) {
    throw new ValueError(
      `${text} may be a spreadsheet's day number; format the cells as dates and save again`,
    );
  }
  // It is not passed on as it stands: `1.5` would be read in a column whose other points are between thousands.
  const quoted = quote(text);
  const how =
    /^[\d\s.,/:-]+$/.test(text) && /\d/.test(text)
      ? ` with ${notation.flag}`
      : `; if it means no value, add --null ${quoted}`;
  throw new ValueError(`${quoted} is not a ${notation.family}${how}`);
}

function toPlain(text: string, type: DataType | undefined): string {
  if (type?.kind === "time") return plainTime(text) ?? text;
  const truth = type?.kind === "boolean" ? TRUTH.exec(text) : null;
  return truth ? String(truth[1] !== undefined) : text;
}
