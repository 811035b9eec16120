import { LakegateError } from "../../../../lib/errors.ts";
import { checkProperties } from "../../../../lib/iceberg/commit/definition-edits.ts";
import { NAME_MAPPING } from "../../../../lib/iceberg/metadata/name-mapping.ts";
import { addedSnapshots, type CommitRequest } from "../../../../lib/iceberg/update/request.ts";
import { assertValidSettings, SETTINGS } from "../../rules/settings.ts";
import type { Right } from "../auth/caller.ts";

type Properties = Readonly<Record<string, string>>;

/** Writing rows takes `write`. As over gRPC, it takes `admin` to alter a table, roll it back or expire its past. */
export function rightToCommit(request: CommitRequest): Right {
  const added = new Set(addedSnapshots(request).map((snapshot) => snapshot["snapshot-id"]));
  const onlyWrites = request.updates.every((update) => {
    if (update.action === "set-snapshot-ref")
      return update.type === "branch" && added.has(update["snapshot-id"]);
    if (update.action === "set-properties")
      return Object.keys(update.updates).every((key) => key === NAME_MAPPING);
    return ["add-snapshot", "set-statistics", "set-partition-statistics"].includes(update.action);
  });
  return onlyWrites ? "write" : "admin";
}

/** Only what changes is checked, since some clients send back every property that they loaded. */
export function checkPropertyChange(before: Properties, after: Properties): void {
  const changed = Object.fromEntries(Object.entries(after).filter(([key, value]) => before[key] !== value));
  assertValidSettings(changed);
  checkProperties(changed);
  const isLakegatesOwn = (key: string) =>
    key.startsWith("lakegate.") && !Object.values(SETTINGS).some((setting) => setting.key === key);
  const lost = Object.keys(before).find((key) => isLakegatesOwn(key) && !Object.hasOwn(after, key));
  if (lost)
    throw new LakegateError("BAD_REQUEST", `${lost} is written by Lakegate only, and cannot be removed`);
}
