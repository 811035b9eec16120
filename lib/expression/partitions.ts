import { groupBy } from "../collections.ts";
import { present } from "../errors.ts";
import type { NewFile } from "../table/file.ts";
import { type Partition, partitionKey } from "../table/partition.ts";
import { findPathById } from "../table/schema.ts";
import type { Layout } from "../table/snapshot.ts";
import type { Read } from "../tasks/rows.ts";
import { and, column, compare, isNull, literal, or, transformed } from "./build.ts";
import type { Expression } from "./tree.ts";

/** The rows in the partitions of these files. */
export function partitionsRead(layout: Layout, files: readonly NewFile[]): Read {
  const inPartition = ({ spec, values }: Partition): Expression =>
    and(
      spec.fields.flatMap(({ transform, sourceId, type }, index) => {
        if (transform.kind === "void") return [];
        const actual = transformed(
          transform,
          column(present(findPathById(layout.fields, sourceId), "a source column")),
        );
        const value = values[index] ?? null;
        return value === null ? isNull(actual) : compare(actual, "=", literal(value, type));
      }),
    );
  const byPartition = groupBy(files, (file) => partitionKey(file.partition));
  const cover = or([...byPartition.values()].map(([file]) => inPartition(present(file, "a file").partition)));
  return { kind: "predicate", label: "the overwritten partitions", cover };
}
