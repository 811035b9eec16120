import { parse } from "lossless-json";
import { expect, test } from "vitest";
import { parseSchema } from "../../../../lib/expression/ddl.ts";
import type { PrimitiveType } from "../../../../lib/table/schema.ts";
import { formatScalar } from "../../../../lib/table/value-text.ts";
import type { EventSettings } from "../../../../lib/tasks/writer-tasks.ts";
import { decimal, named, plain, time } from "../../../../test/support/change-events.ts";
import { scalarOf } from "./encodings.ts";
import type { ConnectSchema, Json } from "./envelope.ts";
import { placeholderTest } from "./values.ts";

type Known = Partial<EventSettings> & { schema?: ConnectSchema; connector?: string };

function read(json: string, typeName: string, { schema, connector, ...given }: Known = {}): string {
  const type = parseSchema(`c ${typeName}`)[0]?.type as PrimitiveType;
  const settings = {
    decimalMode: undefined,
    binaryMode: undefined,
    timeUnits: new Map(),
    placeholder: "",
    sourceTables: new Set<string>(),
    ...given,
  };
  return formatScalar(
    scalarOf(parse(json) as Json, schema, type, { settings, connector, column: "C" }),
    type,
  );
}

const as = (schema: ConnectSchema): Known => ({ schema });
const unit = (name: string, value: "ms" | "us" | "ns"): Known => ({ timeUnits: new Map([[name, value]]) });
const VARIABLE = as(named("struct", "io.debezium.data.VariableScaleDecimal"));

test.each<[string, string, string, Known?]>([
  ["9223372036854775807", "bigint", "9223372036854775807"],
  ["-9007199254740993", "bigint", "-9007199254740993", as(plain("int64"))],
  ["1", "boolean", "true", as(plain("int16"))],
  ['"NaN"', "double", "NaN"],
  ['"-Infinity"', "float", "-Infinity", as(plain("float"))],
  ['"+x4="', "decimal(12,4)", "-12.5000", as(decimal(10, 2))],
  ['"+x4="', "string", "-12.50", as(decimal(10, 2))],
  ['"AIA="', "bigint", "12800", as(decimal(3, -2))],
  ["12.5", "decimal(10,2)", "12.50", as(decimal(10, 2))],
  ['{"scale":3,"value":"BNI="}', "decimal(10,4)", "1.2340", VARIABLE],
  ['{"scale":3,"value":"BNI="}', "double", "1.234"],
  ['"+x4="', "decimal(10,2)", "-12.50"],
  ['"12.50"', "decimal(10,2)", "12.50"],
  ["1.25E7", "decimal(10,2)", "12500000.00"],
  ['"1234"', "decimal(10,2)", "1234.00", as(plain("string"))],
  ['"1234"', "decimal(10,2)", "1234.00", { decimalMode: "string" }],
  ['"1234"', "decimal(10,2)", "-26588.24", { decimalMode: "precise" }],
  ['"AfQ="', "bigint", "500", { decimalMode: "precise" }],
  ["-1", "date", "1969-12-31"],
  ["17424.0", "date", "2017-09-15"],
  ['"2017-09-15Z"', "date", "2017-09-15"],
  ["17424", "string", "2017-09-15", as(time("int32", "Date"))],
  ["3723456", "time", "01:02:03.456000", as(time("int32", "Time"))],
  ["3723456789", "time", "01:02:03.456789"],
  ["-360000000000", "string", "-100:00:00", as(time("int64", "MicroTime"))],
  ["3723456789", "bigint", "3723456789", as(time("int64", "MicroTime"))],
  ["-1", "timestamp_ntz", "1969-12-31 23:59:59.999000", as(time("int64", "Timestamp"))],
  ["1529507596945104", "timestamp", "2018-06-20 15:13:16.945104"],
  ["1529507596945", "timestamp", "2018-06-20 15:13:16.945000", unit("c", "ms")],
  ["1529507596945", "timestamp", "1970-01-18 16:51:47.596945", unit("*", "us")],
  ["1529507596945104000", "timestamp_ntz", "2018-06-20 15:13:16.945104", { connector: "sqlserver" }],
  ["1529507596945104001", "timestamp_ntz_ns", "2018-06-20 15:13:16.945104001"],
  ['"2020-01-02T03:04:05.678901+02:00"', "timestamp", "2020-01-02 01:04:05.678901"],
  [
    '{"year":2020,"month":1,"day":2,"hour":0,"minute":0,"second":10,"nanos":0,"offsetSeconds":-5400}',
    "timestamp",
    "2020-01-02 01:30:10",
  ],
  ["9223372036825200000", "string", "infinity", as(time("int64", "MicroTimestamp"))],
  ['"cafe"', "binary", "71a7de", as(plain("bytes"))],
  ['"cafe"', "binary", "cafe", { binaryMode: "hex" }],
  ['"00ff10"', "binary", "00ff10"],
  ['"-_8="', "binary", "fbff"],
  ['"AwI="', "int", "515", as(named("bytes", "io.debezium.data.Bits"))],
])("%s in a column of %s is %s", (json, type, expected, known) => {
  expect(read(json, type, known)).toBe(expected);
});

test.each<[string, string, string, Known?]>([
  ['"1234"', "decimal(10,2)", "could be digits or base64"],
  ['"cafe"', "binary", "could be base64 or hexadecimal"],
  ["1529507596945", "timestamp", "could be in ms or in us"],
  ["1529507596945104", "timestamp", "could be in us or in ns", { connector: "sqlserver" }],
  ["1529507596945104000", "timestamp", "could be in ns or out of range"],
  ["3723456", "time", "could be in ms or in us"],
  ["9223372036854775808", "bigint", "cannot hold"],
  ["1.5", "int", "cannot hold"],
  ['"oops"', "int", "cannot hold"],
  ["1e39", "float", "cannot hold"],
  ['"BNI="', "decimal(10,2)", "cannot hold", as(decimal(10, 3))],
  ['"NAN"', "decimal(10,2)", "cannot hold"],
  ['"Infinity"', "decimal(20,2)", "cannot hold"],
  ["1529507596945104001", "timestamp", "cannot hold", as(time("int64", "NanoTimestamp"))],
  ['"9999-12-31T00:00:00Z"', "timestamp_ns", "cannot hold"],
  ["1529507596945", "date", "cannot hold", as(time("int64", "Timestamp"))],
  ["9223372036854775807", "timestamp", "cannot hold"],
  ["2146033979", "date", "cannot hold"],
  ["17424", "timestamp", "cannot hold", as(plain("int32"))],
  ['"not base64"', "binary", "cannot hold", as(plain("bytes"))],
  ['"\\ud800"', "string", "half of a surrogate pair"],
])("%s in a column of %s is refused: %s", (json, type, problem, known) => {
  expect(() => read(json, type, known)).toThrow(problem);
});

test("a placeholder of the user's own is found in each form, and nothing else is", () => {
  const isPlaceholder = (json: string) => placeholderTest("hex:3f3f")(parse(json) as Json);
  for (const json of ['"??"', '"Pz8="', '["??"]', "[63,63]", '{"??":"??"}'])
    expect(isPlaceholder(json), json).toBe(true);
  for (const json of ['"???"', '["??","??"]', "[63,64]", "[]", "null", '{"??":"x"}'])
    expect(isPlaceholder(json), json).toBe(false);
});
