import { create, fromBinary } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { DeletesKind, PlanScanResponseSchema } from "../../../lib/gen/lakegate/v1/table_pb.ts";
import { encodePlan } from "./plan-encoding.ts";

test("a plan decodes as the message that it stands for", () => {
  const fields = ["é", "b"].map((name) => ({ name, type: { kind: "string" } }));
  const file = (
    path: string,
    sizeBytes: number,
    rowCount: number | undefined,
    values: (string | null)[],
  ) => ({
    path,
    sizeBytes,
    rowCount,
    partition: { spec: { fields }, values },
  });
  const [head, long] = [{ version: 2n ** 60n, location: "/t" }, "😀".repeat(5000)];
  const files = [
    file("a", 2 ** 32, 2 ** 32 - 1, ["", long]),
    file(long, 0, undefined, [null, null]),
    file("c", -1, 0, [null, "x"]),
  ];
  const deletes = [{ kind: DeletesKind.POSITION_FILE, path: "d" }];
  const bytes = encodePlan(head, files, ({ path }) => (path === "c" ? { deletes } : undefined));
  expect(fromBinary(PlanScanResponseSchema, bytes)).toEqual(
    create(PlanScanResponseSchema, {
      ...head,
      files: [
        {
          path: "a",
          sizeBytes: 2n ** 32n,
          rowCount: 2n ** 32n - 1n,
          partitionValues: { é: "", b: long },
          deletedRowCount: 0n,
        },
        { path: long, deletedRowCount: 0n },
        { path: "c", sizeBytes: -1n, rowCount: 0n, partitionValues: { b: "x" }, deletes },
      ],
    }),
  );
});
