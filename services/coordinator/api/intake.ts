import { type DescField, type DescMessage, fromBinary, ScalarType } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { assertWithin, LIMITS } from "../../../lib/config/limits.ts";
import { LakegateError } from "../../../lib/errors.ts";
import type { Layer } from "./handlers.ts";

/** A request up to this size is always taken, so that a flood of large ones does not shut out ordinary commits. */
const SMALL_REQUEST_BYTES = 2 ** 16;
/** A number in a list takes about this share of the memory that a nested message does. */
const NUMBER_WEIGHT = 1 / 8;
/** About what a nested message takes once it is decoded. */
const ITEM_BYTES = 256;

const weights = new WeakMap<object, number>();

/** Decodes a request, if it is within the limit on items, and notes the memory of a large one. */
export function takeIn(schema: DescMessage, bytes: Uint8Array): object {
  const weight = weigh(schema, bytes);
  const request = fromBinary(schema, bytes);
  if (weight > SMALL_REQUEST_BYTES) weights.set(request, weight);
  return request;
}

/** Bounds the memory of the large requests that one coordinator holds at once. An upload holds only its latest part. */
export function boundedIntake(): Layer {
  let heldBytes = 0;
  const hold = async (bytes: number, work: () => Promise<object>): Promise<object> => {
    if (heldBytes > 0 && heldBytes + bytes > LIMITS.bytesInProgress) {
      throw new LakegateError("QUEUE_FULL", `the server holds ${heldBytes} bytes of requests in progress`, {
        metadata: { retryDelayMs: "500" },
      });
    }
    heldBytes += bytes;
    try {
      return await work();
    } finally {
      heldBytes -= bytes;
    }
  };
  return (method, next) => {
    if (method.methodKind !== "unary") return next;
    return (request, rpc) => {
      const bytes = weights.get(request as object);
      return bytes ? hold(bytes, () => next(request, rpc) as Promise<object>) : next(request, rpc);
    };
  };
}

/**
 * Two bytes on the wire can become an object of hundreds, so a message of an allowed size could fill the heap while
 * it is decoded. This counts its items first, and makes nothing. It gives the memory that the message will take.
 */
function weigh(schema: DescMessage, bytes: Uint8Array): number {
  const reader = new BinaryReader(bytes);
  let items = 0;
  const walk = ({ fields }: DescMessage, end: number): void => {
    while (reader.pos < end && items <= LIMITS.messageItems) {
      const [number, wireType] = reader.tag();
      const field = fields.find((each) => each.number === number);
      if (field?.fieldKind !== "scalar" && field?.fieldKind !== "enum") items++;
      if (field?.message && wireType === WireType.LengthDelimited) {
        const length = reader.uint32();
        // A map's values hold no lists.
        if (field.fieldKind === "map") reader.pos += length;
        else walk(field.message, reader.pos + length);
      } else {
        const value = reader.skip(wireType, number);
        if (field && isListOfNumbers(field))
          for (const byte of value) if (byte < 0x80) items += NUMBER_WEIGHT;
      }
    }
  };
  walk(schema, bytes.length);
  assertWithin(Math.floor(items), LIMITS.messageItems, "or more items in the message");
  return bytes.length + Math.ceil(items) * ITEM_BYTES;
}

function isListOfNumbers({ fieldKind, scalar }: DescField): boolean {
  return fieldKind === "list" && scalar !== ScalarType.STRING && scalar !== ScalarType.BYTES;
}
