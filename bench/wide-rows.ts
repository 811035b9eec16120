import type { Data } from "./data.ts";

/** The columns of a table: a random UUID `id`, so that statistics rule out no file, a number `val`, and others. */
export interface Shape {
  readonly schema: string;
  /** A select list over the row's number `n`. The same number always gives the same row. */
  select(value: number): string;
}

type Column = readonly [name: string, type: string, sql: string];

const random = (seed: number): string => `hash(hash(n) // 2 + ${seed})`;
const uuid = (seed: number): string => `md5(n || ' ${seed}')::UUID::VARCHAR`;
const whole = (at: number): Column => [
  `i${at}`,
  "bigint",
  `(${random(at)} % ${10 ** ((at % 12) + 1)})::BIGINT`,
];
const real = (at: number): Column => [`d${at}`, "double", `${random(10_000 + at)} / 2 ** 64`];
const text = (at: number): Column => [
  `s${at}`,
  "string",
  at < 2 ? uuid(at + 1) : `printf('word-%05d', (${random(20_000 + at)} % 2000)::INTEGER)`,
];

function shapeOf(wholes: number, reals: number, texts: number): Shape {
  const many = (length: number, make: (at: number) => Column) => Array.from({ length }, (_, at) => make(at));
  const others = [...many(wholes, whole), ...many(reals, real), ...many(texts, text)];
  return {
    schema: ["id string", "val bigint", ...others.map(([name, type]) => `${name} ${type}`)].join(", "),
    select: (value) =>
      [
        `${uuid(0)} AS id`,
        `${value}::BIGINT AS val`,
        ...others.map(([name, , sql]) => `${sql} AS ${name}`),
      ].join(", "),
  };
}

/** 30 columns, like a real table's. 500,000 rows make a file of about 120 MB. */
export const WIDE = shapeOf(12, 8, 8);
export const VERY_WIDE = shapeOf(600, 299, 299);

/** The rows with the numbers that a query gives. */
export function wideRows(shape: Shape, numbers: string, value = 0): string {
  return `SELECT ${shape.select(value)} FROM (${numbers}) numbers(n)`;
}

/** SQL for the number that stands for a UUID `id` in a checksum. */
export const UUID_NUMBER = "('0x' || left(id, 7))::BIGINT";

/** Files of one row group each, as pyarrow and Spark write files of this size. */
export async function wideFiles(
  data: Data,
  shape: Shape,
  count: number,
  rowsEach: number,
): Promise<string[]> {
  const files = [];
  for (let from = 0; files.length < count; from += rowsEach)
    files.push(
      await data.file(wideRows(shape, `FROM range(${from}, ${from + rowsEach})`), undefined, rowsEach),
    );
  return files;
}
