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
  LIST,
  listValue,
  STRUCT,
  structValue,
  VARCHAR,
} from "@duckdb/node-api";
import { castableText } from "../duckdb/types.ts";
import { LakegateError } from "../errors.ts";
import { shorten } from "../expression/inspect.ts";
import { formatType } from "../table/schema.ts";
import { castTree } from "./cast.ts";
import {
  decode,
  decodeAt,
  encode,
  sortedEntries,
  type Tree,
  VARIANT_NULL,
  type Variant,
} from "./encoding.ts";
import { formatJson } from "./format-json.ts";
import { identityOf } from "./identity.ts";
import { encodeNew, parseJson } from "./parse-json.ts";
import { FUNCTION_PREFIX, failureText, type Settings, TURN_FUNCTION } from "./sql.ts";
import { bytesAt, treeAt, unshreddedAt, variantAt } from "./vectors.ts";

// DuckDB's own VARIANT takes a variant null for NULL and 1 for 1.0, so a query holds a variant as its two binaries,
// and looks inside only through these functions. Each takes a value, and its settings as a constant of JSON.

const VARIANT = STRUCT({ metadata: BLOB, value: BLOB });

type Compute<Input, Name extends keyof Settings> = (input: Input, settings: Settings[Name]) => DuckDBValue;

interface Definition<Name extends keyof Settings> {
  readonly returns: DuckDBType;
  readonly compute: (vector: DuckDBVector, row: number, settings: Settings[Name]) => DuckDBValue;
}

const DEFINITIONS: { [Name in keyof Settings]: Definition<Name> } = {
  identity: ofVariant(BLOB, (variant, { numbers }) => blobValue(identityOf(variant, numbers))),
  json: ofVariant(BLOB, (variant, { style }) => blobValue(Buffer.from(formatJson(decode(variant), style)))),
  checked: ofVariant(VARIANT, (variant) => {
    decode(variant);
    return toValue(variant);
  }),
  part: ofVariant(VARIANT, (variant, { path }) => {
    const tree = decodeAt(variant, path);
    return tree ? toValue(encode(tree)) : null;
  }),
  primitive: ofVariant(BLOB, (variant, { path, type, mayFail }) => {
    const tree = decodeAt(variant, path) ?? VARIANT_NULL;
    const value = castTree(tree, type);
    if (value === undefined || value === null)
      return value === undefined && mayFail ? cannotCast(tree, formatType(type)) : null;
    return blobValue(value instanceof Uint8Array ? value : Buffer.from(castableText(value, type)));
  }),
  entries: ofVariant(LIST(STRUCT({ key: BLOB, value: VARIANT })), (variant, { path, of, mayFail }) => {
    const tree = decodeAt(variant, path) ?? VARIANT_NULL;
    const entry = (key: string, part: Tree) =>
      structValue({ key: blobValue(Buffer.from(key, "latin1")), value: toValue(encode(part)) });
    if (of === "array" && Array.isArray(tree)) return listValue(tree.map((part) => entry("", part)));
    if (of === "struct" && tree instanceof Map) return listValue([]);
    if (of === "map" && tree instanceof Map)
      return listValue(Array.from(sortedEntries(tree), ([key, part]) => entry(key, part)));
    return mayFail && !(tree instanceof Buffer && tree.equals(VARIANT_NULL))
      ? cannotCast(tree, `${of === "array" ? "an" : "a"} ${of}`)
      : null;
  }),
  parsed: {
    returns: VARIANT,
    compute(vector, row, { reason, column }) {
      const text = bytesAt(vector, row)?.toString();
      try {
        return text === undefined ? null : toValue(parseJson(text, reason ?? "BAD_EXPRESSION"));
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
    compute(vector, row, { type }) {
      const tree = treeAt(vector, row, type);
      return tree ? toValue(encodeNew(tree)) : null;
    },
  },
  unshredded: {
    returns: VARIANT,
    compute(vector, row, shredding) {
      const tree = unshreddedAt(vector, row, shredding);
      return tree ? toValue(encode(tree)) : null;
    },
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
  for (const [name, { returns, compute }] of Object.entries(DEFINITIONS)) {
    const scalarFunction = DuckDBScalarFunction.create({
      name: `${FUNCTION_PREFIX}${name}`,
      parameterTypes: [ANY, VARCHAR, BOOLEAN],
      returnType: returns,
      specialHandling: true,
      mainFunction(info, input, output) {
        try {
          const [vector, rowCount] = [input.getColumnVector(0), input.rowCount];
          const settings = rowCount > 0 && JSON.parse(String(input.getColumnVector(1).getItem(0)));
          for (let row = 0; row < rowCount; row++) output.setItem(row, compute(vector, row, settings));
          output.flush();
        } catch (error) {
          info.setError(failureText(error));
        }
      },
    });
    connection.registerScalarFunction(scalarFunction);
  }
}

function ofVariant<Name extends keyof Settings>(
  returns: DuckDBType,
  compute: Compute<Variant, Name>,
): Definition<Name> {
  return {
    returns,
    compute(vector, row, settings) {
      const variant = variantAt(vector, row);
      return variant ? compute(variant, settings) : null;
    },
  };
}

function toValue({ metadata, value }: Variant): DuckDBValue {
  return structValue({ metadata: blobValue(metadata), value: blobValue(value) });
}

function cannotCast(tree: Tree, wanted: string): never {
  const problem = `the variant ${shorten(formatJson(tree, "spark"))} cannot be cast to ${wanted}`;
  throw new LakegateError("BAD_EXPRESSION", `${problem}; try_variant_get gives NULL instead`);
}
