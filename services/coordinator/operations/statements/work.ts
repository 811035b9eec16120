import type {
  AppendRequest,
  DeleteRequest,
  MergeRequest,
  OverwriteRequest,
  UpdateRequest,
} from "../../../../lib/gen/lakegate/v1/statement_pb.ts";
import type { RawRows } from "../input.ts";
import { mergeEvolution, planMerge } from "./merge.ts";
import { appendEvolution, planAppend, planDelete, planOverwrite, planUpdate } from "./planners.ts";
import type { Work } from "./statement.ts";

export type AnyStatement =
  | { case: "append"; value: AppendRequest }
  | { case: "overwrite"; value: OverwriteRequest }
  | { case: "merge"; value: MergeRequest }
  | { case: "delete"; value: DeleteRequest }
  | { case: "update"; value: UpdateRequest };

/** How to plan a statement. `rowsOf` is asked only by one that has rows. */
export function workOf({ case: kind, value }: AnyStatement, rowsOf: () => RawRows): Work {
  if (kind === "delete") return { planner: planDelete(value) };
  if (kind === "update") return { planner: planUpdate(value) };
  const raw = rowsOf();
  if (kind === "overwrite") return { planner: planOverwrite(value, raw) };
  const planner = kind === "append" ? planAppend(raw, value.evolveSchema) : planMerge(value, raw);
  if (!value.evolveSchema) return { planner };
  return { planner, evolution: kind === "append" ? appendEvolution(raw) : mergeEvolution(value, raw) };
}
