import { Map as PersistentMap } from "immutable";
import { FileIndex, type FileSource } from "../../table/file-index.ts";
import { vectorId } from "../deletes/vector-descriptor.ts";
import type { Action, ApplicationTransaction, Domain, Metadata, Protocol } from "../log/actions.ts";
import type { FileEntry } from "./file.ts";
import { pathFromUri } from "./paths.ts";

/** What replaying the log gives. Tombstones are left out: only a checkpoint needs them, and it reads its own. */
export interface State {
  readonly protocol?: Protocol | undefined;
  readonly metadata?: Metadata | undefined;
  readonly entries: FileIndex<FileEntry>;
  readonly transactions: PersistentMap<string, ApplicationTransaction>;
  readonly domains: PersistentMap<string, Domain>;
}

export function stateOf(entries?: FileSource<FileEntry> | ReadonlyMap<string, FileEntry>): State {
  return { entries: FileIndex.of(entries), transactions: PersistentMap(), domains: PersistentMap() };
}

/** Applies one version, whose actions have no order. `paths` are the files that it added, replaced or removed. */
export function replay(
  table: string,
  state: State,
  actions: readonly Action[],
): { state: State; paths: Set<string> } {
  let { protocol, metadata, transactions, domains } = state;
  const added: FileEntry[] = [];
  const removed: string[] = [];
  for (const action of actions) {
    const { add, remove, txn, domainMetadata: domain } = action;
    if (add) added.push({ path: pathFromUri(table, add.path), add });
    if (remove) {
      const live = state.entries.get(pathFromUri(table, remove.path));
      if (live && vectorId(live.add.deletionVector) === vectorId(remove.deletionVector))
        removed.push(live.path);
    }
    if (txn) transactions = transactions.set(txn.appId, txn);
    if (domain) domains = domain.removed ? domains.delete(domain.domain) : domains.set(domain.domain, domain);
    protocol = action.protocol ?? protocol;
    metadata = action.metaData ?? metadata;
  }
  return {
    state: { protocol, metadata, transactions, domains, entries: state.entries.with(removed, added) },
    paths: new Set([...removed, ...added.map((entry) => entry.path)]),
  };
}
