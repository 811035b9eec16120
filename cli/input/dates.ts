import { parseDate } from "../../lib/table/calendar.ts";

export type DateOrder = "dmy" | "mdy" | "ymd";

const MONTHS = "january february march april may june july august september october november december".split(
  " ",
);
/** As POSIX has it: 69 is 1969, and 68 is 2068. */
const FIRST_SHORT_YEAR = 69;

const ISO_DAY = /^[+-]?\d{4,6}-\d\d-\d\d$/;
const DAY_AND_TIME = /^(.*?\d)(?:(?:T|,? +)(\d{1,2}:\d.*))?$/;
const IN_DIGITS = /^(\d{1,4})([/.-]) ?(\d{1,2})\2 ?(\d{1,4})$/;
const COMPACT = /^(\d{4})(\d\d)(\d\d)$/;
const DAY_FIRST = /^(?<day>\d\d?)(?:st|nd|rd|th|\.)?[ -]?(?<month>[a-z]{3,9})[.,]?[ -]?(?<year>\d{4}|\d\d)$/i;
const MONTH_FIRST = /^(?<month>[a-z]{3,9})\.? (?<day>\d\d?)(?:st|nd|rd|th)?,? (?<year>\d{4})$/i;
const WEEKDAY = /^(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?,? /i;
const CLOCK = /^(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s?(?:([ap])\.?m\.?)? ?(Z|UTC|GMT|[+-][\d:]+)?$/i;

/** The date, with its time if it has one, in ISO 8601. Undefined if the text is none in this order. */
export function plainDate(text: string, order: DateOrder): string | undefined {
  const [, dayText = "", timeText] = DAY_AND_TIME.exec(text.replace(WEEKDAY, "")) ?? [];
  const day = ISO_DAY.test(dayText) ? dayText : plainDay(dayText, order);
  if (day === undefined || timeText === undefined) return day;
  const time = plainTime(timeText);
  return time && `${day}T${time}`;
}

/** On the 24-hour clock. */
export function plainTime(text: string): string | undefined {
  const [, hourText, rest = "", half, zone = ""] = CLOCK.exec(text) ?? [];
  if (hourText === undefined || (half && Number(hourText) > 12)) return undefined;
  const hour = half ? (Number(hourText) % 12) + (half.toLowerCase() === "p" ? 12 : 0) : Number(hourText);
  return `${String(hour).padStart(2, "0")}${rest.replace(",", ".")}${zone.replace(/^[a-z]+$/i, "Z")}`;
}

/** In `03/04/05` any part may be the year, and it has no century. */
export function hasShortYear(text: string): boolean {
  return !/\d{4}/.test(DAY_AND_TIME.exec(text)?.[1] ?? "");
}

function plainDay(text: string, order: DateOrder): string | undefined {
  const [year = "", month = "", day = ""] = partsOf(text, order);
  if (year.length !== 2 && year.length !== 4) return undefined;
  const century = year.length === 4 ? "" : Number(year) < FIRST_SHORT_YEAR ? "20" : "19";
  const plain = `${century}${year}-${month.padStart(2, "0")}-${day.padStart(2, "0")}`;
  return parseDate(plain) === undefined ? undefined : plain;
}

/** Year, month and day, or nothing. */
function partsOf(text: string, order: DateOrder): (string | undefined)[] {
  const [, first, , second, third] = IN_DIGITS.exec(text) ?? [];
  if (first !== undefined) {
    if (first.length === 4 || order === "ymd") return [first, second, third];
    return order === "dmy" ? [third, second, first] : [third, first, second];
  }
  const { year, month, day } = (DAY_FIRST.exec(text) ?? MONTH_FIRST.exec(text))?.groups ?? {};
  if (month === undefined) return COMPACT.exec(text)?.slice(1) ?? [];
  const number = String(MONTHS.findIndex((name) => name.startsWith(month.toLowerCase())) + 1);
  return order === "ymd" && year?.length === 2 ? [day, number, year] : [year, number, day];
}
