import type { MessageInitShape } from "@bufbuild/protobuf";
import { create, toBinary } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import {
  FileFormat,
  PlannedFileSchema,
  PlanScanResponseSchema,
} from "../../../lib/gen/lakegate/v1/table_pb.ts";
import { type FileReference, isParquet } from "../../../lib/table/file.ts";
import { formatScalar } from "../../../lib/table/value-text.ts";

const { LengthDelimited, Varint } = WireType;
const FILE = PlannedFileSchema.field;
const [MAP_KEY, MAP_VALUE] = [1, 2];

/** What a `PlannedFile` says beyond the file's path, size, row count and partition. */
export type Plan = Pick<
  MessageInitShape<typeof PlannedFileSchema>,
  "deletes" | "deletedRowCount" | "resolved"
>;

/**
 * A `PlanScanResponse`. A listing may have millions of files, so what they all have is written without a message
 * object for each. A file without a plan has no deleted row.
 */
export function encodePlan<File extends FileReference>(
  head: { readonly version: bigint; readonly location: string },
  files: readonly File[],
  planOf: (file: File) => Plan | undefined,
): Uint8Array {
  const writer = new BinaryWriter().raw(
    toBinary(PlanScanResponseSchema, create(PlanScanResponseSchema, head)),
  );
  for (const file of files) {
    writer.tag(PlanScanResponseSchema.field.files.number, LengthDelimited).fork();
    writer.tag(FILE.path.number, LengthDelimited).string(file.path);
    writeCount(writer, FILE.sizeBytes.number, file.sizeBytes);
    if (file.rowCount !== undefined) writeCount(writer, FILE.rowCount.number, file.rowCount);
    file.partition.spec.fields.forEach(({ name, type }, index) => {
      const value = file.partition.values[index] ?? null;
      if (value === null) return;
      writer.tag(FILE.partitionValues.number, LengthDelimited).fork();
      writer.tag(MAP_KEY, LengthDelimited).string(name);
      writer.tag(MAP_VALUE, LengthDelimited).string(formatScalar(value, type)).join();
    });
    if (!isParquet(file)) writer.tag(FILE.format.number, Varint).uint32(formatOf(file));
    const plan = planOf(file);
    if (plan) writer.raw(toBinary(PlannedFileSchema, create(PlannedFileSchema, plan)));
    else writeCount(writer, FILE.deletedRowCount.number, 0);
    writer.join();
  }
  return writer.finish();
}

export function formatOf({ encoding }: Pick<FileReference, "encoding">): FileFormat {
  return encoding === "orc" ? FileFormat.ORC : encoding === "avro" ? FileFormat.AVRO : FileFormat.UNSPECIFIED;
}

/** An `int64`. A small one has the bytes of a `uint32`, which takes no bigint to write. */
function writeCount(writer: BinaryWriter, field: number, count: number): void {
  writer.tag(field, Varint);
  if (count >>> 0 === count) writer.uint32(count);
  else writer.int64(BigInt(count));
}
