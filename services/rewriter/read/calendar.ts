import { DuckDBTypeId } from "@duckdb/node-api";
import { bind, floorDivision } from "../../../lib/duckdb/functions.ts";
import { sqlString } from "../../../lib/duckdb/sql.ts";
import { refuse } from "../sql-errors.ts";
import type { Workspace } from "../workspace.ts";
import type { Zone } from "./stored-field.ts";

// Reads Spark's legacy calendar as Spark does: a value keeps the year, month, day and time that it showed.

/** From these on, both calendars agree. */
export const FIRST_GREGORIAN_DATE = "DATE '1582-10-15'";
export const FIRST_COMMON_TIME = "'1900-01-01 00:00:00'";

const FIRST_GREGORIAN_DAY = -141_427;
/** 1 March of the year 0 in the Julian calendar, in days since 1970. */
const JULIAN_START_DAY = -719_470;
const DAYS_PER_JULIAN_CENTURY = 36_525n;
const MICROSECONDS_PER_DAY = 86_400_000_000n;

/** Spark converts by a table of its own, made from the time zone database of 2022. These zones were revised since. */
const REVISED_ZONES = new Set([
  ...[
    "Blantyre",
    "Bujumbura",
    "Casablanca",
    "El_Aaiun",
    "Gaborone",
    "Harare",
    "Kigali",
    "Lubumbashi",
    "Lusaka",
    "Maputo",
  ].map((city) => `Africa/${city}`),
  ...["Matamoros", "Nipigon", "Rainy_River", "Thunder_Bay", "Yellowknife"].map((city) => `America/${city}`),
  ...[
    "Antarctica/Casey",
    "Antarctica/Vostok",
    "Asia/Choibalsan",
    "Asia/Manila",
    "Europe/Uzhgorod",
    "Europe/Zaporozhye",
  ],
  ...["CET", "EET", "MET", "WET"],
]);

/** Before the year 1 Spark goes by its own Java's offsets, which for these depend on that Java's age. */
const MOVED_ZONES = new Set([
  ...["Asuncion", "Chihuahua", "Godthab", "Nuuk", "Ojinaga", "Scoresbysund"].map((city) => `America/${city}`),
  ...["Almaty", "Amman", "Damascus", "Qostanay"].map((city) => `Asia/${city}`),
  ...["Africa/Windhoek", "CST6CDT", "EST5EDT", "MST7MDT", "PST8PDT"],
]);

export async function resolveZone(
  workspace: Pick<Workspace, "rows">,
  recorded: string | undefined,
): Promise<Zone> {
  if (recorded === undefined) return { problem: "its writer's time zone is not recorded" };
  // Java's old time zone class takes a bare offset, such as +09:00, for UTC.
  const name = /^(Z|UT|(UTC?)?[+-].*)$/.test(recorded) ? "UTC" : recorded;
  const isKnown =
    /^GMT[+-](0?\d|1[0-8])(:?[0-5]\d)?$/.test(name) ||
    (await workspace.rows(`SELECT 1 FROM pg_timezone_names() WHERE name = ${sqlString(name)}`)).length > 0;
  if (!isKnown || REVISED_ZONES.has(name)) {
    return { problem: `Spark's history of the time zone ${name.slice(0, 100)} is not known` };
  }
  const offsets = ["2022-01-01", "2022-07-01"].map(
    (day) => `epoch(timezone(${sqlString(name)}, TIMESTAMPTZ '${day}')) - epoch(TIMESTAMP '${day}')`,
  );
  const [[offset] = []] = await workspace.rows(`SELECT least(${offsets.join(", ")})`);
  return { name, standardOffsetSeconds: Number(offset) };
}

/** A stored date or timestamp, of this DuckDB type, in the Gregorian calendar. The type stays. */
export function toGregorian(sql: string, typeId: DuckDBTypeId, zone: Zone): string {
  if (typeId === DuckDBTypeId.DATE) {
    const shift = shiftDays(`CAST(${sql} - DATE '1970-01-01' AS BIGINT)`);
    return `CASE WHEN ${sql} < ${FIRST_GREGORIAN_DATE} THEN ${sql} + CAST(${shift} AS INTEGER) ELSE ${sql} END`;
  }
  const make = typeId === DuckDBTypeId.TIMESTAMP_TZ ? "make_timestamptz" : "make_timestamp";
  const refusal = (time: string, problem: string): string =>
    refuse(
      "Spark's legacy calendar",
      `cannot be read in a file with a timestamp before ${time}, as ${problem}`,
    );
  const old =
    "problem" in zone
      ? refusal("1900", zone.problem)
      : `${make}(${instantOf(sql, zone.name, zone.standardOffsetSeconds)})`;
  const ancient =
    "name" in zone && MOVED_ZONES.has(zone.name)
      ? `WHEN ${sql} < '0001-01-01' THEN ${refusal("the year 1", `releases of Java disagree on ${zone.name}`)}`
      : "";
  return `CASE ${ancient} WHEN ${sql} < ${FIRST_COMMON_TIME} THEN ${old} ELSE ${sql} END`;
}

/** INT96 counts days from 4714 BC. DuckDB reads an earlier time as one 68,140 years later. */
export function checkedInt96(sql: string): string {
  const refusal = refuse("INT96 timestamps", "before 4713 BC or after the year 10000 cannot be read");
  return `CASE WHEN ${sql} NOT BETWEEN '4713-01-01 (BC)' AND '10001-01-01' THEN ${refusal} ELSE ${sql} END`;
}

/** The old calendar gives a zone its standard offset for all time before 1900; the new one, its local mean time. */
function instantOf(sql: string, zone: string, offsetSeconds: number): string {
  const shift = shiftDays(floorDivision("clock", MICROSECONDS_PER_DAY));
  return bind(
    { clock: `epoch_us(${sql}) + ${offsetSeconds * 1_000_000}` },
    `epoch_us(timezone(${sqlString(zone)}, make_timestamp(clock + ${shift} * ${MICROSECONDS_PER_DAY})))`,
  );
}

/** The Gregorian calendar drops the leap day of three centuries in four. They agreed from the year 200 to 300. */
function shiftDays(days: string): string {
  const centuries = floorDivision(`julian - (${JULIAN_START_DAY})`, DAYS_PER_JULIAN_CENTURY);
  const shift = bind({ centuries }, `2 - centuries + ${floorDivision("centuries", 4n)}`);
  return bind({ julian: days }, `CASE WHEN julian < ${FIRST_GREGORIAN_DAY} THEN ${shift} ELSE 0 END`);
}
