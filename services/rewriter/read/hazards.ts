import type { Hazard } from "../../../lib/parquet/fit.ts";
import type { Field } from "../../../lib/table/schema.ts";
import { anyChild, columnName } from "../columns.ts";
import { raise } from "../sql-errors.ts";
import { FIRST_COMMON_TIME, FIRST_GREGORIAN_DATE } from "./calendar.ts";

/** When a value is misread, and what to tell its writer. */
const HAZARDS: Record<Hazard, { test(sql: string, field: Field): string; problem: string }> = {
  "legacy-calendar": {
    test: (sql, { type }) => `${sql} < ${type.kind === "date" ? FIRST_GREGORIAN_DATE : FIRST_COMMON_TIME}`,
    problem:
      "an old date or time in Spark's LEGACY calendar, which Iceberg's readers take for another; write it as CORRECTED",
  },
  "orc-calendar": {
    test: (sql) => `${sql} < ${FIRST_GREGORIAN_DATE}`,
    problem:
      "a date or time before October 1582, which Iceberg's readers take for another; write the file with Iceberg, or as Parquet",
  },
  int96: {
    test: (sql) => `${sql} NOT BETWEEN '1677-09-22' AND '2262-04-11'`,
    problem:
      "an INT96 timestamp outside the years 1677 to 2262, which PyIceberg misreads; write microseconds",
  },
  "optional-member": {
    test: (sql) => `${sql} IS NULL`,
    problem: "a NULL struct whose required member is stored as optional, which PyIceberg cannot read",
  },
};

/** SQL that gives `otherwise` for a row that every engine reads right, and fails the query for any other. */
export function guardHazards(
  fields: readonly Field[],
  hazards: readonly [fieldId: number, hazard: Hazard][],
  path: string,
  otherwise: string,
): string {
  const branches = hazards.flatMap(([id, hazard]) => {
    const { test, problem } = HAZARDS[hazard];
    const meets = (field: Field, sql: string): string | undefined =>
      field.id === id ? `(${test(sql, field)})` : anyChild(sql, field.type, meets);
    return fields.flatMap((column) => {
      const condition = meets(column, columnName(column));
      const refusal = raise("SCHEMA_MISMATCH", `in ${path}, the column ${column.name} holds ${problem}`);
      return condition ? [`WHEN ${condition} THEN ${refusal}`] : [];
    });
  });
  return branches.length === 0 ? otherwise : `CASE ${branches.join(" ")} ELSE ${otherwise} END`;
}
