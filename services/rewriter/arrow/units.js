// Parquet has no seconds and no dates in milliseconds, and parquet-wasm would write both as plain integers.
import * as arrow from "apache-arrow";

const DAY_MS = 86_400_000n;

/** @param {Uint8Array} schemaStream */
export function hasCoarseUnits(schemaStream) {
  return arrow.RecordBatchReader.from(schemaStream)
    .open()
    .schema.fields.some((field) => parquetType(field.type) !== field.type);
}

/**
 * The same values, in units that Parquet has.
 * @param {Uint8Array} stream
 */
export function withParquetUnits(stream) {
  const reader = arrow.RecordBatchReader.from(stream).open();
  const schema = new arrow.Schema(reader.schema.fields.map(parquetField));
  const batches = reader.readAll().map((batch) => new arrow.RecordBatch(schema, rescale(batch.data)));
  return arrow.tableToIPC(new arrow.Table(schema, batches), "stream");
}

/** @param {arrow.Field} field */
function parquetField(field) {
  const type = parquetType(field.type);
  return type === field.type ? field : field.clone({ type });
}

/**
 * Gives `type` itself when nothing in it changes.
 * @param {arrow.DataType} type
 * @returns {arrow.DataType}
 */
function parquetType(type) {
  const { DataType, DateUnit, TimeUnit } = arrow;
  if (DataType.isTimestamp(type) && type.unit === TimeUnit.SECOND) {
    return new arrow.TimestampMillisecond(type.timezone);
  }
  if (DataType.isTime(type) && type.unit === TimeUnit.SECOND) return new arrow.TimeMillisecond();
  if (DataType.isDate(type) && type.unit === DateUnit.MILLISECOND) return new arrow.DateDay();
  if (DataType.isDictionary(type)) {
    const values = parquetType(type.dictionary);
    return values === type.dictionary ? type : new arrow.Dictionary(values, type.indices, type.id);
  }
  const children = (type.children ?? []).map(parquetField);
  if (children.every((child, index) => child === type.children[index])) return type;
  return Object.create(type, { children: { value: children } });
}

/**
 * @template {arrow.DataType} Type
 * @param {arrow.Data<Type>} data
 * @returns {arrow.Data<Type>}
 */
function rescale(data) {
  const type = /** @type {Type} */ (parquetType(data.type));
  if (type === data.type) return data;
  const result = data.clone(
    type,
    data.offset,
    data.length,
    data.nullCount,
    undefined,
    data.children.map(rescale),
  );
  if (data.dictionary) result.dictionary = new arrow.Vector(data.dictionary.data.map(rescale));
  else if (data.children.length === 0) Object.assign(result, { values: rescaleValues(data) });
  return result;
}

/** @param {arrow.Data} data */
function rescaleValues(data) {
  const indexes = Array.from({ length: data.length }, (_, index) => index);
  const values = indexes.map((index) => (data.getValid(index) ? BigInt(data.values[index]) : 0n));
  const isDate = arrow.DataType.isDate(data.type);
  const bits = arrow.DataType.isTimestamp(data.type) ? 64 : 32;
  const scaled = values.map((value) => {
    const result = isDate ? value / DAY_MS : value * 1000n;
    if (BigInt.asIntN(bits, result) === result && (!isDate || value % DAY_MS === 0n)) return result;
    throw new Error(`${value} is no valid ${data.type}`);
  });
  return bits === 64 ? BigInt64Array.from(scaled) : Int32Array.from(scaled, Number);
}
