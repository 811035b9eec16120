import { findReference } from "../metadata/lookup.ts";
import type { TableMetadata } from "../metadata/shapes.ts";
import { stale, type TableRequirement } from "./request.ts";

/** Why a requirement does not hold, or undefined if it does. `metadata` is undefined if there is no table. */
export function violationOf(
  metadata: TableMetadata | undefined,
  requirement: TableRequirement,
): string | undefined {
  if (requirement.type === "assert-create") return metadata && "the table already exists";
  if (!metadata) return "the table does not exist";
  switch (requirement.type) {
    case "assert-table-uuid":
      return compare(
        "UUID does not match",
        requirement.uuid.toLowerCase(),
        metadata["table-uuid"]?.toLowerCase(),
      );
    case "assert-ref-snapshot-id": {
      const actual = findReference(metadata, requirement.ref)?.["snapshot-id"] ?? null;
      return compare(`branch or tag ${requirement.ref} has changed`, requirement["snapshot-id"], actual);
    }
    case "assert-last-assigned-field-id":
      return compare(
        "last assigned field id changed",
        requirement["last-assigned-field-id"],
        metadata["last-column-id"],
      );
    case "assert-current-schema-id":
      return compare(
        "current schema changed",
        requirement["current-schema-id"],
        metadata["current-schema-id"],
      );
    case "assert-last-assigned-partition-id": {
      const expected = requirement["last-assigned-partition-id"];
      return compare("last assigned partition id changed", expected, metadata["last-partition-id"]);
    }
    case "assert-default-spec-id":
      return compare(
        "default partition spec changed",
        requirement["default-spec-id"],
        metadata["default-spec-id"],
      );
    case "assert-default-sort-order-id": {
      const expected = requirement["default-sort-order-id"];
      return compare("default sort order changed", expected, metadata["default-sort-order-id"]);
    }
  }
}

function compare(problem: string, expected: unknown, actual: unknown): string | undefined {
  return expected === actual
    ? undefined
    : `${problem}: expected ${expected ?? "none"}, found ${actual ?? "none"}`;
}

/** Throws `CONCURRENT_TRANSACTION` for the first requirement that does not hold. */
export function checkRequirements(
  metadata: TableMetadata | undefined,
  requirements: readonly TableRequirement[],
): void {
  for (const requirement of requirements) {
    const violation = violationOf(metadata, requirement);
    if (violation) throw stale(`Requirement failed: ${violation}`);
  }
}
