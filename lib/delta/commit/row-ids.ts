import { unsupported } from "../../errors.ts";
import { type Action, type Add, corrupt, toLong } from "../log/actions.ts";
import { isTrue } from "../protocol/properties.ts";
import type { Rules } from "../snapshot/rules.ts";
import type { DeltaSnapshot } from "../snapshot/snapshot.ts";
import { rowCountOf } from "../statistics/reader.ts";

const DOMAIN = "delta.rowTracking";

/** Hands out the row ids of the version after `base`, if the table tracks rows. */
export class RowIds {
  readonly #version: number;
  readonly #start: bigint | undefined;
  #used = 0n;

  constructor(base: DeltaSnapshot, next: Rules) {
    const isAssigned =
      next.features.has("rowTracking") && !isTrue(next.properties["delta.rowTrackingSuspended"]);
    this.#version = Number(base.version + 1n);
    this.#start = isAssigned ? highWaterMark(base) + 1n : undefined;
  }

  /** An add that has ids keeps them. */
  assign(add: Add): Add {
    if (this.#start === undefined) return add;
    const defaultRowCommitVersion = add.defaultRowCommitVersion ?? this.#version;
    if (add.baseRowId !== undefined) return { ...add, defaultRowCommitVersion };
    const rowCount = rowCountOf(add.stats);
    if (rowCount === undefined) {
      throw unsupported(
        "rowTracking",
        `needs the row count of ${add.path}, which the log lacks: optimize first`,
      );
    }
    const baseRowId = toLong(this.#start + this.#used);
    this.#used += BigInt(rowCount);
    return { ...add, baseRowId, defaultRowCommitVersion };
  }

  /** Records the new high-water mark, if it rose. */
  actions(): Action[] {
    if (this.#start === undefined || this.#used === 0n) return [];
    const configuration = `{"rowIdHighWaterMark":${this.#start + this.#used - 1n}}`;
    return [{ domainMetadata: { domain: DOMAIN, configuration, removed: false } }];
  }
}

function highWaterMark({ state }: DeltaSnapshot): bigint {
  const domain = state.domains.get(DOMAIN);
  if (!domain) return -1n;
  const [, digits] = /"rowIdHighWaterMark"\s*:\s*(-?\d+)\s*[,}]/.exec(domain.configuration) ?? [];
  if (digits === undefined) throw corrupt(`the domain ${DOMAIN} has no rowIdHighWaterMark`);
  return BigInt(digits);
}
