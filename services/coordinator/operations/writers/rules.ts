import { assertWithin } from "../../../../lib/config/limits.ts";
import { LakegateError } from "../../../../lib/errors.ts";
import type { Position } from "../../rules/writer-property.ts";
import { type Epoch, type EpochPart, WRITER_LIMITS, type WriterRecord } from "./record.ts";

// How a writer's record may change. Each function is pure, and gives the same record if there is nothing to do.

/** What a Prepare says of its epoch before any row is looked at. */
export type EpochRequest = Pick<Epoch, "epoch" | "digest" | "chunk" | "overlapContinues">;

export function existing(record: WriterRecord | undefined, name: string): WriterRecord {
  if (record && !record.isDropped) return record;
  throw new LakegateError("WRITER_NOT_FOUND", `the table has no writer ${name}`, {
    metadata: { writer: name },
  });
}

/** The record, if `fence` is that of the name's holder. */
export function heldBy(record: WriterRecord, name: string, fence: bigint): WriterRecord {
  if (!record.isDropped && BigInt(record.fence) === fence) return record;
  const why = record.isDropped
    ? "has been dropped"
    : `is not held under the fence ${fence}; another has taken over, or an epoch of its was undone or lost`;
  throw writerFenced(name, why);
}

export function writerFenced(name: string, why: string): LakegateError {
  return new LakegateError("WRITER_FENCED", `the writer ${name} ${why}`, { metadata: { writer: name } });
}

export function positionAfter(
  position: Position,
  epoch: Omit<EpochRequest, "digest"> & { state: string },
): Position {
  const next = { ...position, epoch: epoch.epoch, state: epoch.state || position.state };
  if (epoch.chunk !== undefined) {
    return { ...next, phase: "backfill", dedupInserts: true, chunks: [...position.chunks, epoch.chunk] };
  }
  if (epoch.overlapContinues) return { ...next, phase: position.phase ?? "backfill" };
  return {
    ...next,
    phase: "stream",
    dedupInserts: false,
    chunks: [],
    ...(position.dedupInserts && { hasEndedBackfill: true }),
  };
}

/** A new holder inherits the prepared epochs that can commit: those with no gap before them. */
export function fenced(record: WriterRecord, version: bigint): WriterRecord {
  const prepared = record.prepared.filter(({ epoch }, index) => epoch === record.position.epoch + index + 1);
  const fencedAt = { epoch: record.position.epoch, version: String(version) };
  return { ...record, fence: record.fence + 1, fencedAt, prepared, parts: [] };
}

/** The prepared or committed epoch that the request repeats, if it does. */
export function repeated(
  record: WriterRecord,
  { epoch, digest }: EpochRequest,
): Epoch | "committed" | undefined {
  const prepared = record.prepared.find((each) => each.epoch === epoch);
  if (!prepared && epoch > record.position.epoch) return undefined;
  const earlier = prepared ?? record.receipts.find((each) => each.epoch === epoch);
  if (!earlier)
    throw outOfOrder(record, `epoch ${epoch} committed too long ago to be compared with this one`);
  if (earlier.digest === digest) return prepared ?? "committed";
  const detail = `epoch ${epoch} of ${record.name} is already ${prepared ? "prepared" : "committed"} with other content`;
  throw new LakegateError("ALREADY_EXISTS", detail, { metadata: { writer: record.name } });
}

/** Checks that a new epoch has a place, and says whether its inserts must delete their keys first. */
export function admit(record: WriterRecord, request: EpochRequest): { dedupInserts: boolean } {
  const { epoch, chunk } = request;
  const earlier = record.prepared.filter((each) => each.epoch < epoch);
  const before = earlier.reduce(positionAfter, record.position);
  const next = record.position.epoch + earlier.length + 1;
  if (chunk === undefined && epoch !== next)
    throw outOfOrder(record, `epoch ${next} must come before ${epoch}`);
  assertNotTooFarAhead(record, epoch);
  if (chunk === undefined) {
    const areNew = !before.dedupInserts && (before.hasEndedBackfill || record.insertsAreNew);
    if (request.overlapContinues || earlier.length === record.prepared.length)
      return { dedupInserts: !areNew };
    throw outOfOrder(record, `epoch ${epoch} would end the backfill, but later chunks are prepared`);
  }
  if (before.phase === "stream") {
    throw new LakegateError(
      "BACKFILL_ENDED",
      `${record.name} has begun its stream, and takes no more chunks`,
    );
  }
  const chunks = [...record.position.chunks, ...record.prepared.flatMap((each) => each.chunk ?? [])];
  if (chunks.includes(chunk)) {
    throw new LakegateError(
      "ALREADY_EXISTS",
      `another epoch of ${record.name} holds the backfill chunk ${chunk}`,
    );
  }
  assertWithin(chunks.length + 1, WRITER_LIMITS.chunks, "backfill chunks");
  return { dedupInserts: true };
}

function assertNotTooFarAhead({ position }: WriterRecord, epoch: number): void {
  assertWithin(epoch - position.epoch, WRITER_LIMITS.epochsAhead, "epochs past the last committed one");
}

export function withEpoch(record: WriterRecord, epoch: Epoch): WriterRecord {
  return {
    ...record,
    prepared: [...record.prepared, epoch].sort((left, right) => left.epoch - right.epoch),
    parts: record.parts.filter((part) => part.epoch !== epoch.epoch),
  };
}

/** Takes back an epoch whose Prepare failed after all. Later chunks do not depend on it. */
export function withoutEpoch(record: WriterRecord, { id, epoch }: Epoch): WriterRecord {
  const index = record.prepared.findIndex((each) => each.id === id);
  if (index < 0 || (index === 0 && record.decision) || record.prepared[index]?.wasReplayed) return record;
  const stays = (each: Epoch): boolean =>
    each.epoch < epoch || (each.epoch > epoch && each.chunk !== undefined);
  return { ...record, prepared: record.prepared.filter(stays) };
}

export function withReplayed(record: WriterRecord, { id }: Epoch): WriterRecord {
  const found = record.prepared.find((each) => each.id === id);
  if (!found || found.wasReplayed) return record;
  return {
    ...record,
    prepared: record.prepared.map((each) => (each === found ? { ...each, wasReplayed: true } : each)),
  };
}

export function withPart(record: WriterRecord, part: EpochPart): WriterRecord {
  const { epoch, name } = part;
  if (epoch <= record.position.epoch || record.prepared.some((each) => each.epoch === epoch)) {
    throw outOfOrder(record, `epoch ${epoch} takes no more parts, since it has been prepared`);
  }
  const earlier = record.parts.find((each) => each.epoch === epoch && each.name === name);
  if (earlier?.digest === part.digest) return record;
  if (earlier)
    throw new LakegateError("ALREADY_EXISTS", `epoch ${epoch} has the part ${name} with other content`);
  assertNotTooFarAhead(record, epoch);
  assertWithin(record.parts.length + 1, WRITER_LIMITS.parts, "parts");
  return { ...record, parts: [...record.parts, part] };
}

/** The epoch that is to be committed, which must be the next. */
export function nextToCommit(record: WriterRecord, epoch: number): Epoch {
  const prepared = record.prepared.find((each) => each.epoch === epoch);
  if (!prepared) throw outOfOrder(record, `epoch ${epoch} is not prepared`);
  if (epoch === record.position.epoch + 1) return prepared;
  throw outOfOrder(record, `epoch ${record.position.epoch + 1} must commit before ${epoch}`);
}

/** The table holds the decided epoch `id`. */
export function committed(
  record: WriterRecord,
  id: string,
  version: bigint,
  committedMs: number,
): WriterRecord {
  const [first, ...prepared] = record.prepared;
  if (first?.id !== id) return record;
  const receipt = { epoch: first.epoch, id, digest: first.digest, version: String(version), committedMs };
  const receipts = [...record.receipts, receipt].slice(-WRITER_LIMITS.receipts);
  return {
    ...record,
    position: positionAfter(record.position, first),
    receipts,
    prepared,
    decision: undefined,
  };
}

/** The epoch must not be decided. */
export function aborted(record: WriterRecord, epoch: number): WriterRecord {
  if (epoch <= record.position.epoch) {
    throw new LakegateError("INVALID_TRANSITION", `epoch ${epoch} of ${record.name} has already committed`);
  }
  const [prepared, parts] = [
    record.prepared.filter((each) => each.epoch < epoch),
    record.parts.filter((each) => each.epoch < epoch),
  ];
  const ids = [...record.prepared, ...record.parts].flatMap((each) => (each.epoch < epoch ? [] : each.id));
  return ids.length === 0 ? record : { ...record, prepared, parts, aborted: ids };
}

export function outOfOrder({ name, position }: WriterRecord, problem: string): LakegateError {
  return new LakegateError(
    "EPOCH_OUT_OF_ORDER",
    `${problem} (${name} has committed epoch ${position.epoch})`,
    {
      metadata: { writer: name, committedEpoch: String(position.epoch) },
    },
  );
}

export function writerPrepared({ name, prepared }: WriterRecord, what: string): LakegateError {
  const epochs = prepared.map(({ epoch }) => epoch).join(", ");
  const detail = `${what} must wait until the writer ${name} has committed or aborted epoch ${epochs}`;
  return new LakegateError("WRITER_PREPARED", detail, { metadata: { writer: name } });
}
