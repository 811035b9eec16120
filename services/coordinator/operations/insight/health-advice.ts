import { create } from "@bufbuild/protobuf";
import {
  type Advice,
  AdviceSchema,
  type GetTableHealthResponse,
} from "../../../../lib/gen/lakegate/v1/insight_pb.ts";
import { count, formatBytes } from "../../../../lib/words.ts";
import type { Estimate } from "../optimize/rehearse.ts";

/** A step is pressing once it would spare this many files or versions, and a tenth of the table's own. */
const MANY = 16n;
const SHARE = 10n;
const MANY_VERSIONS = 1_000n;

/** The steps that would change anything, the pressing ones first. */
export function adviceOn(health: GetTableHealthResponse, packing: Estimate | undefined): Advice[] {
  return [packing && optimizing(health, packing), vacuuming(health)]
    .flatMap((each) => each ?? [])
    .sort((left, right) => Number(right.isPressing) - Number(left.isPressing));
}

function optimizing(
  { files, rows = 0n, deletedRows = 0n }: GetTableHealthResponse,
  { filesRemoved, filesAdded }: Estimate,
): Advice | undefined {
  if (filesRemoved === 0n) return undefined;
  const spared = filesRemoved - filesAdded;
  const purging = deletedRows > 0n ? ", without their deleted rows" : "";
  return create(AdviceSchema, {
    step: "optimize",
    effect: `Rewrites ${count(filesRemoved, "file")} as about ${count(filesAdded, "file")}${purging}.`,
    isPressing: (spared >= MANY && spared * SHARE >= files) || deletedRows * SHARE > rows + deletedRows,
  });
}

function vacuuming(health: GetTableHealthResponse): Advice | undefined {
  const { bytes, reclaimableFiles = 0n, reclaimableBytes = 0n, expirableVersions = 0n } = health;
  if (reclaimableFiles + expirableVersions === 0n) return undefined;
  return create(AdviceSchema, {
    step: "vacuum",
    effect: `Frees ${formatBytes(reclaimableBytes)} in ${count(reclaimableFiles, "file")}, and expires ${count(expirableVersions, "version")}.`,
    isPressing:
      (reclaimableFiles >= MANY && reclaimableBytes * SHARE >= bytes) ||
      reclaimableBytes > bytes ||
      expirableVersions >= MANY_VERSIONS,
  });
}
