import {
  ANY,
  BLOB,
  BOOLEAN,
  blobValue,
  type DuckDBConnection,
  DuckDBScalarFunction,
  type DuckDBType,
  type DuckDBValue,
  type DuckDBVector,
  STRUCT,
  structValue,
  VARCHAR,
} from "@duckdb/node-api";
import { castableText } from "../duckdb/types.ts";
import { hasReason, LakegateError } from "../errors.ts";
import { shorten } from "../expression/inspect.ts";
import { formatType } from "../table/schema.ts";
import { Bytes } from "../transcode/bytes.ts";
import { Builder } from "./builder.ts";
import { castAt } from "./cast.ts";
import { type Path, VARIANT_NULL, type Variant } from "./encoding.ts";
import { JsonWriter } from "./format-json.ts";
import { identityOf } from "./identity.ts";
import { parseJson } from "./parse-json.ts";
import { assertText } from "./primitives.ts";
import { Dictionary, Reader } from "./reader.ts";
import { FUNCTION_PREFIX, failureText, type Settings, TURN_FUNCTION } from "./sql.ts";
import { bytesAt, convertedAt, unshreddedAt, variantAt } from "./vectors.ts";

// DuckDB's own VARIANT takes a variant null for NULL and 1 for 1.0, so a query holds a variant as its two binaries,
// and looks inside only through these functions. Each takes a value, and its settings as a constant of JSON.

const VARIANT = STRUCT({ metadata: BLOB, value: BLOB });
const MAX_QUOTED_BYTES = 1024;

type Compute = (vector: DuckDBVector, row: number) => DuckDBValue;

interface Definition<Name extends keyof Settings> {
  readonly returns: DuckDBType;
  /** Once for each call, whose rows then share its buffers. */
  readonly prepare: (settings: Settings[Name], builder: Builder) => Compute;
}

const DEFINITIONS: { [Name in keyof Settings]: Definition<Name> } = {
  identity: {
    returns: BLOB,
    prepare: ({ numbers }, builder) =>
      ofVariant((variant, read) => blobValue(identityOf(variant, numbers, builder, read))),
  },
  json: {
    returns: BLOB,
    prepare({ style }) {
      const writer = new JsonWriter(style);
      return ofVariant((variant, read) => blobValue(Buffer.from(writer.format(read(variant)))));
    },
  },
  checked: {
    returns: VARIANT,
    prepare({ isGiven }) {
      const writer = new JsonWriter("exact");
      return ofVariant((variant, read) => {
        try {
          writer.format(read(variant));
          return toValue(variant);
        } catch (error) {
          throw isGiven && hasReason(error, "TABLE_CORRUPT")
            ? new LakegateError("BAD_FILE", error.detail)
            : error;
        }
      });
    },
  },
  part: {
    returns: VARIANT,
    prepare: ({ path }, builder) => ofPart(path, (reader, at) => toValue(copyOf(reader, at, builder))),
  },
  primitive: {
    returns: BLOB,
    prepare: ({ path, type, mayFail }) =>
      ofPart(path, (reader, at) => {
        const value = castAt(reader, at, type);
        if (value === undefined || value === null)
          return value === undefined && mayFail ? cannotCast(reader, at, formatType(type)) : null;
        return blobValue(value instanceof Uint8Array ? value : Buffer.from(castableText(value, type)));
      }),
  },
  entries: {
    returns: BLOB,
    prepare: ({ path, of, mayFail }, builder) =>
      ofPart(path, (reader, at) => {
        if (reader.kindAt(at) !== (of === "array" ? "array" : "object"))
          return mayFail && reader.bytes[at] !== VARIANT_NULL[0]
            ? cannotCast(reader, at, `${of === "array" ? "an" : "a"} ${of}`)
            : null;
        const { keys, starts = [] } = (of !== "struct" && reader.partsAt(at, 0)) || {};
        const text = new Bytes();
        for (const [index, start] of starts.entries()) {
          const key = Buffer.from(keys?.[index] ?? "", "latin1");
          assertText(key, "a key");
          const { metadata, value } = copyOf(reader, start, builder);
          text.append(
            Buffer.from(`${key.toString("hex")},${metadata.toString("hex")},${value.toString("hex")};`),
          );
        }
        return blobValue(text.view());
      }),
  },
  parsed: {
    returns: VARIANT,
    prepare:
      ({ reason, column }, builder) =>
      (vector, row) => {
        const json = bytesAt(vector, row);
        try {
          return toValue(json && parseJson(json, reason ?? "BAD_EXPRESSION", builder));
        } catch (error) {
          if (!(error instanceof LakegateError)) throw error;
          if (reason === undefined) return null;
          if (column === undefined) throw error;
          throw new LakegateError(error.reason, `the column ${column}: ${error.detail}`, {
            metadata: { column },
          });
        }
      },
  },
  converted: {
    returns: VARIANT,
    prepare:
      ({ type }, builder) =>
      (vector, row) =>
        toValue(convertedAt(vector, row, type, builder)),
  },
  unshredded: {
    returns: VARIANT,
    prepare: (shredding, builder) => (vector, row) => toValue(unshreddedAt(vector, row, shredding, builder)),
  },
};

/** They then serve every connection of its database. */
export function registerVariantFunctions(connection: DuckDBConnection): void {
  // Nothing reads its result.
  connection.registerScalarFunction(
    DuckDBScalarFunction.create({
      name: TURN_FUNCTION,
      parameterTypes: [BOOLEAN],
      returnType: BOOLEAN,
      mainFunction() {},
    }),
  );
  for (const [name, { returns, prepare }] of Object.entries(DEFINITIONS)) {
    const scalarFunction = DuckDBScalarFunction.create({
      name: `${FUNCTION_PREFIX}${name}`,
      parameterTypes: [ANY, VARCHAR, BOOLEAN],
      returnType: returns,
      specialHandling: true,
      mainFunction(info, input, output) {
        try {
          const [vector, rowCount] = [input.getColumnVector(0), input.rowCount];
          if (rowCount === 0) return;
          const compute = prepare(JSON.parse(String(input.getColumnVector(1).getItem(0))), new Builder());
          for (let row = 0; row < rowCount; row++) output.setItem(row, compute(vector, row));
          output.flush();
        } catch (error) {
          info.setError(failureText(error));
        }
      },
    });
    connection.registerScalarFunction(scalarFunction);
  }
}

function ofVariant(compute: (variant: Variant, read: typeof Reader.of) => DuckDBValue): Compute {
  // Rows in a run mostly have the same keys.
  let dictionary: Dictionary | undefined;
  const read = ({ metadata, value }: Variant): Reader => {
    if (!dictionary?.bytes.equals(metadata)) dictionary = new Dictionary(metadata);
    return new Reader(dictionary, value);
  };
  return (vector, row) => {
    const variant = variantAt(vector, row);
    return variant ? compute(variant, read) : null;
  };
}

/** NULL where the path leads to nothing. */
function ofPart(path: Path, compute: (reader: Reader, at: number) => DuckDBValue): Compute {
  return ofVariant((variant, read) => {
    const reader = read(variant);
    const at = reader.find(path);
    return at === undefined ? null : compute(reader, at);
  });
}

function toValue(variant: Variant | undefined): DuckDBValue {
  return variant
    ? structValue({ metadata: blobValue(variant.metadata), value: blobValue(variant.value) })
    : null;
}

function copyOf(reader: Reader, at: number, builder: Builder): Variant {
  return builder.build(() => builder.copy(reader, at));
}

function cannotCast(reader: Reader, at: number, wanted: string): never {
  const json = new JsonWriter("spark").format(reader.afresh(), at).toString("utf8", 0, MAX_QUOTED_BYTES);
  const problem = `the variant ${shorten(json)} cannot be cast to ${wanted}`;
  throw new LakegateError("BAD_EXPRESSION", `${problem}; try_variant_get gives NULL instead`);
}
