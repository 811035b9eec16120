import { hasReason } from "../../errors.ts";
import type { TableState } from "./catalog.ts";

const MAX_ATTEMPTS = 10;

/**
 * Runs `work` on the table's newest state. Another process may expire snapshots and delete their manifests
 * meanwhile, so a missing file means a corrupt table only if the state is still the same.
 */
export async function onNewest<Result>(
  load: () => Promise<TableState>,
  work: (state: TableState) => Promise<Result>,
): Promise<Result> {
  let state = await load();
  for (let attempt = 1; ; attempt++) {
    try {
      return await work(state);
    } catch (error) {
      if (!hasReason(error, "TABLE_CORRUPT") || !error.metadata.missing || attempt === MAX_ATTEMPTS)
        throw error;
      const { metadataLocation } = state;
      state = await load();
      if (state.metadataLocation === metadataLocation) throw error;
    }
  }
}
