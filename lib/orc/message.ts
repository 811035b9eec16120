import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { check, Damage } from "../codecs/damage.js";
import { messageOf } from "../errors.ts";

/** A protobuf message, by the field numbers of orc_proto.proto. The messages inside it are decoded when asked for. */
export class Message {
  readonly #fields = new Map<number, (bigint | Uint8Array)[]>();

  constructor(bytes: Uint8Array) {
    readAll(bytes, (reader) => {
      const [id, wireType] = reader.tag();
      if (wireType === WireType.Bit64 || wireType === WireType.Bit32) return void reader.skip(wireType);
      if (wireType !== WireType.Varint && wireType !== WireType.LengthDelimited) throw new Error("a group");
      const value = wireType === WireType.Varint ? BigInt(reader.uint64()) : reader.bytes();
      if (!this.#fields.get(id)?.push(value)) this.#fields.set(id, [value]);
    });
  }

  has(id: number): boolean {
    return this.#fields.has(id);
  }

  /** An absent one reads as 0. */
  count(id: number): number {
    return this.counts(id).at(-1) ?? 0;
  }

  /** Packed or not. */
  counts(id: number): number[] {
    const counts: number[] = [];
    for (const value of this.#fields.get(id) ?? []) {
      if (typeof value === "bigint") counts.push(Number(value));
      else readAll(value, (reader) => counts.push(Number(reader.uint64())));
    }
    check(counts.every(Number.isSafeInteger), "its metadata holds an impossible number");
    return counts;
  }

  signed(id: number): bigint | undefined {
    const zigzag = this.#fields.get(id)?.at(-1);
    return typeof zigzag === "bigint" ? (zigzag >> 1n) ^ -(zigzag & 1n) : undefined;
  }

  bytes(id: number): Buffer[] {
    return (this.#fields.get(id) ?? []).map((value) => {
      check(typeof value !== "bigint", "its metadata has a number in place of a message");
      return Buffer.from(value.buffer, value.byteOffset, value.length);
    });
  }

  text(id: number): string | undefined {
    return this.bytes(id).at(-1)?.toString();
  }

  message(id: number): Message | undefined {
    return this.messages(id).at(-1);
  }

  messages(id: number): Message[] {
    return this.bytes(id).map((bytes) => new Message(bytes));
  }
}

function readAll(bytes: Uint8Array, readOne: (reader: BinaryReader) => unknown): void {
  const reader = new BinaryReader(bytes);
  try {
    while (reader.pos < reader.len) readOne(reader);
  } catch (error) {
    throw new Damage(`its metadata does not decode: ${messageOf(error)}`);
  }
}
