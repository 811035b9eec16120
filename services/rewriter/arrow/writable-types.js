// Some Arrow types are changed to equal ones before parquet-wasm sees them. It would write seconds, and dates
// in milliseconds, as plain integers, and it traps on a dictionary of views, which Polars makes of every
// categorical column. Polars' times are in nanoseconds, which no table's are. A UUID would lose its label and
// pass for bytes, so it becomes its text, which fits a `uuid` and a `string` column alike.
import * as arrow from "apache-arrow";

const { DataType, DateUnit, TimeUnit } = arrow;
const DAY_MS = 86_400_000n;

/** @param {Uint8Array} schemaStream */
export function needsOtherTypes(schemaStream) {
  const { fields } = arrow.RecordBatchReader.from(schemaStream).open().schema;
  return fields.some((field) => writableField(field) !== field);
}

/**
 * The same values, in types that can be written.
 * @param {Uint8Array} stream
 */
export function withWritableTypes(stream) {
  const reader = arrow.RecordBatchReader.from(stream).open();
  const schema = new arrow.Schema(reader.schema.fields.map(writableField));
  const batches = reader.readAll().map((batch) => new arrow.RecordBatch(schema, convert(batch.data)));
  return arrow.tableToIPC(new arrow.Table(schema, batches), "stream");
}

/** @param {arrow.Field | undefined} field */
function isUuid(field) {
  return (
    field?.metadata.get("ARROW:extension:name") === "arrow.uuid" && DataType.isFixedSizeBinary(field.type)
  );
}

/** @param {arrow.Data} data */
function uuidsAsText(data) {
  const builder = arrow.makeBuilder({ type: new arrow.Utf8(), nullValues: [null] });
  for (const bytes of new arrow.Vector([data])) {
    builder.append(
      bytes &&
        Buffer.from(bytes)
          .toString("hex")
          .replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-"),
    );
  }
  return builder.finish().flush();
}

/** @param {arrow.Field} field */
function writableField(field) {
  if (isUuid(field)) return new arrow.Field(field.name, new arrow.Utf8(), field.nullable);
  const type = writableType(field.type);
  return type === field.type ? field : field.clone({ type });
}

/**
 * Gives `type` itself when nothing in it changes.
 * @param {arrow.DataType} type
 * @returns {arrow.DataType}
 */
function writableType(type) {
  if (DataType.isTimestamp(type) && type.unit === TimeUnit.SECOND)
    return new arrow.TimestampMillisecond(type.timezone);
  if (DataType.isTime(type) && type.unit === TimeUnit.SECOND) return new arrow.TimeMillisecond();
  if (DataType.isTime(type) && type.unit === TimeUnit.NANOSECOND) return new arrow.TimeMicrosecond();
  if (DataType.isDate(type) && type.unit === DateUnit.MILLISECOND) return new arrow.DateDay();
  if (DataType.isDictionary(type)) {
    const values = typeWithoutViews(type.dictionary) ?? writableType(type.dictionary);
    return values === type.dictionary ? type : new arrow.Dictionary(values, type.indices, type.id);
  }
  const children = (type.children ?? []).map(writableField);
  if (children.every((child, index) => child === type.children[index])) return type;
  return Object.create(type, { children: { value: children } });
}

/** @param {arrow.DataType} type */
function typeWithoutViews(type) {
  if (DataType.isUtf8View(type)) return new arrow.Utf8();
  return DataType.isBinaryView(type) ? new arrow.Binary() : undefined;
}

/**
 * @template {arrow.DataType} Type
 * @param {arrow.Data<Type>} data
 * @returns {arrow.Data<Type>}
 */
function convert(data) {
  const type = /** @type {Type} */ (writableType(data.type));
  if (type === data.type) return data;
  const result = data.clone(
    type,
    data.offset,
    data.length,
    data.nullCount,
    undefined,
    data.children.map((child, index) =>
      isUuid(data.type.children[index]) ? uuidsAsText(child) : convert(child),
    ),
  );
  if (data.dictionary) result.dictionary = convertDictionary(data.dictionary);
  else if (data.children.length === 0) Object.assign(result, { values: rescale(data, type) });
  return result;
}

/** Batches that share a dictionary share its conversion. @type {WeakMap<arrow.Vector, arrow.Vector>} */
const dictionaries = new WeakMap();

/** @param {arrow.Vector} dictionary */
function convertDictionary(dictionary) {
  const converted = dictionaries.get(dictionary) ?? new arrow.Vector(dictionary.data.flatMap(convertEntries));
  dictionaries.set(dictionary, converted);
  return converted;
}

/**
 * @param {arrow.Data} data
 * @returns {arrow.Data[]}
 */
function convertEntries(data) {
  const type = typeWithoutViews(data.type);
  if (!type) return [convert(data)];
  // Copied as bytes: decoding them as text would drop a leading byte-order mark.
  const entries = [...new arrow.Vector([data.clone(new arrow.BinaryView())])];
  return arrow.vectorFromArray(entries, new arrow.Binary()).data.map((part) => part.clone(type));
}

/**
 * @param {arrow.Data} data
 * @param {arrow.DataType} type
 */
function rescale(data, type) {
  const isFromNanos = DataType.isTime(type) && type.unit === TimeUnit.MICROSECOND;
  const [times, over] = DataType.isDate(type) ? [1n, DAY_MS] : isFromNanos ? [1n, 1000n] : [1000n, 1n];
  const bits = type.ArrayType.BYTES_PER_ELEMENT * 8;
  const scaled = Array.from({ length: data.length }, (_, index) => {
    const value = data.getValid(index) ? BigInt(data.values[index]) : 0n;
    const result = (value * times) / over;
    if (value % over === 0n && BigInt.asIntN(bits, result) === result) return result;
    throw new Error(`${type} cannot hold the ${data.type} ${value}`);
  });
  return bits === 64 ? BigInt64Array.from(scaled) : Int32Array.from(scaled, Number);
}
