import { unsupported } from "../errors.ts";

const DAY_SECONDS = 86_400;
/** Before this, Java's old time zones, which ORC goes by, give a zone the standard offset that it has today. */
const FIRST_HISTORIC_SECOND = Date.UTC(1900, 0) / 1000;
const LAST_SECOND = 8.64e12 - DAY_SECONDS;
const MAX_KEPT_DAYS = 100_000;
const FIXED = /^(?:UTC|GMT|Etc\/UTC|Etc\/GMT|GMT([+-])(\d\d):(\d\d))$/;

/** The seconds by which a zone's clocks are ahead of UTC, at a second since 1970. */
export type Offsets = (second: number) => number;

export function isUtc(zone: string): boolean {
  return FIXED.test(zone) && !/[1-9]/.test(zone);
}

export function offsetsOf(zone: string): Offsets {
  if (FIXED.test(zone)) {
    const offset = parseOffset(zone);
    return () => offset;
  }
  const format = formatFor(zone);
  const exact: Offsets = (second) => parseOffset(format.format(second * 1000));
  const standard = Math.min(exact(Date.UTC(2026, 0) / 1000), exact(Date.UTC(2026, 6) / 1000));
  // To ask takes microseconds, so it is done for each day, of which none has two changes.
  const days = new Map<number, Day>();
  return (second) => {
    if (second < FIRST_HISTORIC_SECOND || second > LAST_SECOND) return standard;
    const number = Math.floor(second / DAY_SECONDS);
    let day = days.get(number);
    if (!day) {
      if (days.size === MAX_KEPT_DAYS) days.clear();
      day = dayOf(number * DAY_SECONDS, exact);
      days.set(number, day);
    }
    return second < day.change ? day.before : day.after;
  };
}

interface Day {
  readonly before: number;
  /** The first second that has the offset `after`. */
  readonly change: number;
  readonly after: number;
}

function dayOf(start: number, exact: Offsets): Day {
  let [earlier, change] = [start, start + DAY_SECONDS - 1];
  const [before, after] = [exact(earlier), exact(change)];
  while (before !== after && change - earlier > 1) {
    const middle = Math.floor((earlier + change) / 2);
    if (exact(middle) === before) earlier = middle;
    else change = middle;
  }
  return { before, change, after };
}

function formatFor(timeZone: string): Intl.DateTimeFormat {
  try {
    return new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset", year: "numeric" });
  } catch {
    throw unsupported(
      `the time zone ${timeZone.slice(0, 100)}`,
      "is not known, and an ORC file was written in it",
    );
  }
}

function parseOffset(text: string): number {
  const [, sign, hours = 0, minutes = 0, seconds = 0] = /GMT([+-])(\d+):(\d+)(?::(\d+))?/.exec(text) ?? [];
  return (sign === "-" ? -1 : 1) * (3600 * Number(hours) + 60 * Number(minutes) + Number(seconds));
}
