import { LakegateError } from "../../../lib/errors.ts";
import { badArrow, type IpcMessage } from "./messages.ts";

/** A batch is converted whole, and the converter's 4 GiB of address space must hold about five copies. */
const MAX_PART_BYTES = 512 * 2 ** 20;
const MAX_BATCHES_PER_PART = 16_384;

export function sizeOf(messages: readonly IpcMessage[]): number {
  return messages.reduce((sum, message) => sum + message.length, 0);
}

/**
 * Cuts a stream into streams of about `targetBytes` that each stand alone: the schema, the dictionaries in
 * force, and some batches. There is always at least one.
 */
export async function* splitIntoParts(
  messages: AsyncIterable<IpcMessage>,
  targetBytes: number,
): AsyncGenerator<IpcMessage[]> {
  const dictionaries = new Map<bigint, IpcMessage[]>();
  let schema: IpcMessage | undefined;
  let part: IpcMessage[] = [];
  let [bytes, batches] = [0, 0];
  for await (const message of messages) {
    if ((message.kind === "schema") === (schema !== undefined)) {
      throw badArrow(schema ? "has a second schema" : "does not start with a schema");
    }
    schema ??= message;
    if (batches >= MAX_BATCHES_PER_PART || (batches > 0 && bytes + message.length > targetBytes)) {
      yield bounded(part);
      part = [schema, ...[...dictionaries.values()].flat()];
      [bytes, batches] = [0, 0];
    }
    part.push(message);
    bytes += message.length;
    if (message.kind === "batch") batches++;
    if (message.dictionary) {
      const { id, isDelta } = message.dictionary;
      const earlier = (isDelta && dictionaries.get(id)) || [];
      earlier.push(message);
      dictionaries.set(id, earlier);
    }
  }
  if (!schema) throw badArrow("has no schema");
  yield bounded(part);
}

function bounded(part: IpcMessage[]): IpcMessage[] {
  if (sizeOf(part) <= MAX_PART_BYTES) return part;
  throw new LakegateError(
    "LIMIT_EXCEEDED",
    `an Arrow record batch and its dictionaries take ${sizeOf(part)} bytes, over the limit of ` +
      `${MAX_PART_BYTES}; write smaller batches, or send Parquet`,
  );
}
