import { deserialize, serialize } from "node:v8";
import { z } from "zod";
import { LakegateError } from "../../../../lib/errors.ts";
import { joinLocation } from "../../../../lib/storage/location.ts";
import { callForEach } from "../../../../lib/storage/parallel.ts";
import { decodeOrDamage, encodeRecord } from "../../../../lib/storage/record-chain.ts";
import type { Alteration } from "../../../../lib/table/alteration.ts";
import { LABELS, type TableChange } from "../../../../lib/table/change.ts";
import { commitMemberSchema } from "../../../../lib/table/commit-record.ts";
import type { StampedVersion, Step } from "../../../../lib/table/format.ts";
import { storedFileSchema, storeFile } from "../../../../lib/table/stored-file.ts";
import type { Read } from "../../../../lib/tasks/rows.ts";
import type { Context } from "../../engine/context.ts";
import type { Proposal } from "../../rules/proposal.ts";
import { WHOLE_TABLE } from "../../rules/tiers.ts";

/** A larger read set is kept as the whole table. */
const MAX_READ_BYTES = 2 ** 20;
const NAME = /^(\d{20})-(\w+)\.json$/;

const count = z.number().int().nonnegative();
const deletesSchema = z.object({
  path: z.string(),
  rowCount: count,
  vector: z.object({ offset: count, sizeBytes: count }).optional(),
});

const transactionSchema = z.object({
  operation: z.enum(LABELS),
  isolation: z.enum(["serializable", "write-serializable", "snapshot"]),
  /** Each read's label and covering predicate, in V8's serialization. */
  reads: z.base64().optional(),
  added: z.array(storedFileSchema),
  removed: z.array(z.string()),
  masked: z.array(z.object({ path: z.string(), deletes: deletesSchema })),
  /** In V8's serialization. */
  alterations: z.base64().optional(),
  appVersions: z.array(z.object({ appId: z.string(), version: z.string().regex(/^\d+$/) })).optional(),
  members: z.array(commitMemberSchema),
});

const copySchema = z.object({
  formatVersion: z.literal(1),
  tableId: z.string(),
  commitId: z.string(),
  timeMs: z.number(),
  transactions: z.array(transactionSchema),
});

/** All that it takes to commit a version's transactions again. */
export type Copy = z.infer<typeof copySchema>;
export type CopiedTransaction = z.infer<typeof transactionSchema>;

export interface ListedCopy extends StampedVersion {
  readonly writtenMs: number;
}

export function copyOf(
  { commit, snapshot }: Step,
  change: TableChange,
  proposals: readonly Proposal[],
): Copy {
  const { alterations = [], appVersions = [] } = change;
  return {
    formatVersion: 1,
    tableId: snapshot.tableId,
    commitId: change.record.commitId,
    timeMs: commit.timestampMs,
    transactions: proposals.map(
      ({ transaction: { label, members, isolation }, footprint: { reads }, edits }) => ({
        operation: label,
        isolation,
        ...(reads.length > 0 && { reads: encodeReads(reads) }),
        added: edits.added.map(storeFile),
        removed: edits.removed.map(({ path }) => path),
        masked: edits.masked.map(({ file, deletes: { path, rowCount, vector } }) => ({
          path: file.path,
          deletes: { path, rowCount, vector },
        })),
        ...(alterations.length > 0 && { alterations: serialize(alterations).toString("base64") }),
        ...(appVersions.length > 0 && {
          appVersions: appVersions.map(({ appId, version }) => ({ appId, version: String(version) })),
        }),
        members: [...members],
      }),
    ),
  };
}

/** A key set's rows do not outlive their request, so the predicate that covers them stands in. */
function encodeReads(reads: readonly Read[]): string {
  const bytes = serialize(reads.map(({ label, cover }) => ({ kind: "predicate", label, cover })));
  return (bytes.length > MAX_READ_BYTES ? serialize([WHOLE_TABLE]) : bytes).toString("base64");
}

export function readsOf({ reads }: CopiedTransaction): Read[] {
  return reads === undefined ? [] : deserialize(Buffer.from(reads, "base64"));
}

export function alterationsOf({ alterations }: CopiedTransaction): Alteration[] {
  return alterations === undefined ? [] : deserialize(Buffer.from(alterations, "base64"));
}

/** The copies of a table's latest acknowledged versions. Their names alone tell whether each is still in place. */
export class Copies {
  readonly #context: Context;
  readonly #folder: string;

  constructor(context: Context, tableLocation: string) {
    this.#context = context;
    this.#folder = joinLocation(tableLocation, "_lakegate", "acknowledged");
  }

  /** Oldest first. */
  async list(from = 0n): Promise<ListedCopy[]> {
    return (await this.#context.storage.list(this.#folder, { after: padded(from) })).flatMap(
      ({ name, modifiedMs }) => {
        const [, version, stamp] = NAME.exec(name) ?? [];
        return version && stamp ? [{ version: BigInt(version), stamp, writtenMs: modifiedMs }] : [];
      },
    );
  }

  async hasAnyOf(versions: readonly bigint[]): Promise<boolean> {
    const wanted = new Set(versions);
    const [first] = versions.toSorted((left, right) => Number(left - right));
    return (await this.list(first)).some(({ version }) => wanted.has(version));
  }

  write(of: StampedVersion, copy: Copy): Promise<void> {
    return this.#context.storage.put(this.#locate(of), encodeRecord(copy));
  }

  /** Undefined if it is gone. */
  async read(of: StampedVersion): Promise<Copy | "damaged" | undefined> {
    const bytes = await this.#context.storage.read(this.#locate(of));
    const copy = bytes && decodeOrDamage(bytes, copySchema, this.#locate(of));
    if (!(copy instanceof LakegateError)) return copy;
    this.#context.logger.error({ err: copy }, "the copy of an acknowledged version is damaged");
    return "damaged";
  }

  /**
   * For an erasure: removes the copies up to a version, and takes the predicates out of the others. Those then count
   * as having read the whole table.
   */
  async forget(through: bigint, signal: AbortSignal): Promise<void> {
    await callForEach(await this.list(), signal, async (listed) => {
      const copy = listed.version > through ? await this.read(listed) : "damaged";
      if (copy === "damaged") return this.remove(listed);
      if (
        !copy?.transactions.some(({ reads }) => reads !== undefined && reads !== encodeReads([WHOLE_TABLE]))
      )
        return;
      const transactions = copy.transactions.map((each) => ({
        ...each,
        reads: each.reads && encodeReads([WHOLE_TABLE]),
      }));
      await this.write(listed, { ...copy, transactions });
    });
  }

  remove(of: StampedVersion): Promise<void> {
    return this.#context.storage.delete(this.#locate(of));
  }

  #locate({ version, stamp }: StampedVersion): string {
    return joinLocation(this.#folder, `${padded(version)}-${stamp}.json`);
  }
}

function padded(version: bigint): string {
  return String(version).padStart(20, "0");
}
