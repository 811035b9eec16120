import type { MessageInitShape } from "@bufbuild/protobuf";
import type { FragmentSchema } from "../../lib/gen/lakegate/v1/commit_pb.ts";

export type FragmentInit = MessageInitShape<typeof FragmentSchema>;

/** A fragment, or the path of a file to add. */
export type FileChange = string | FragmentInit;

export function toFragment(change: FileChange): FragmentInit {
  return typeof change === "string" ? { kind: { case: "addFile", value: { path: change } } } : change;
}
