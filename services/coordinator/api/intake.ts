import { type DescMessage, fromBinary } from "@bufbuild/protobuf";
import { LIMITS } from "../../../lib/config/limits.ts";
import { LakegateError } from "../../../lib/errors.ts";
import type { Layer } from "./rpc.ts";
import { weigh } from "./wire-items.ts";

/** A request up to this size is always taken, so that a flood of large ones does not shut out ordinary commits. */
const SMALL_REQUEST_BYTES = 2 ** 16;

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
