import { type LakegateError, unsupported } from "../../errors.ts";
import { IN_COMMIT_TIMESTAMPS, isTrue, SOLE_WRITER } from "../protocol/properties.ts";
import { CATALOG_MANAGED } from "../protocol/protocol.ts";
import type { DeltaSnapshot } from "../snapshot/snapshot.ts";
import type { ManagingCatalog } from "./catalog.ts";

/** These would have Lakegate compact or vacuum the table, or keep its catalog from doing so. */
const NEVER_ON = ["lakegate.upkeep", "lakegate.optimize.auto", SOLE_WRITER];

/** The protocol leaves all maintenance but checkpoints to the catalog. */
export function leftToCatalog({ label }: ManagingCatalog, what: string): LakegateError {
  return unsupported(CATALOG_MANAGED, `tables leave ${what} to their catalog, ${label}`);
}

/** Throws unless a client may take the table from the one definition to the other. */
export function assertMayFollow(catalog: ManagingCatalog, base: DeltaSnapshot, next: DeltaSnapshot): void {
  if (next.redirect && !base.redirect) throw leftToCatalog(catalog, "their location");
  const changes = (key: string): boolean => next.properties[key] !== base.properties[key];
  const key =
    catalog.fixedProperties.find(changes) ??
    NEVER_ON.find((each) => changes(each) && isTrue(next.properties[each]));
  if (key) throw leftToCatalog(catalog, `the property ${key}`);
  if (!next.rules.isActive("inCommitTimestamp", IN_COMMIT_TIMESTAMPS))
    throw unsupported(CATALOG_MANAGED, `tables cannot be written unless ${IN_COMMIT_TIMESTAMPS} is true`);
  if (!next.rules.features.has(CATALOG_MANAGED))
    throw unsupported(
      CATALOG_MANAGED,
      `is not in the table's protocol, although ${catalog.label} manages it`,
    );
}
