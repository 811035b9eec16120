import type { MessageInitShape } from "@bufbuild/protobuf";
import { allFinished, runsOf, sumBy } from "../../../../lib/collections.ts";
import { LakegateError, unsupported } from "../../../../lib/errors.ts";
import { type MoveTableResponseSchema, RedirectState } from "../../../../lib/gen/lakegate/v1/redirect_pb.ts";
import { copyObject } from "../../../../lib/storage/copy.ts";
import { haveSameDeletes } from "../../../../lib/table/file.ts";
import type { Relocation } from "../../../../lib/table/format.ts";
import { assertSameRedirect, nextRedirect, type Transition } from "../../../../lib/table/redirect.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Call } from "../../engine/context.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import type { Catalog } from "../catalog.ts";
import { assertEmpty, MOVE_RECORD, markDestination } from "./move-record.ts";
import { assertStillAt, setRedirect } from "./set-redirect.ts";

type Progress = MessageInitShape<typeof MoveTableResponseSchema>;
export type Move = Omit<Transition, "state"> & { readonly destination: string };

const PARALLEL_COPIES = 8;
/** These speak of the source's own versions and files. The copy finds its request ids in its log. */
const LEFT_BEHIND = ["_lakegate/requests/", "_lakegate/vacuum/", "_lakegate/acknowledged/", MOVE_RECORD];

/** Every step can be repeated, and the table's state says which comes next. */
export async function* moveTable(
  catalog: Catalog,
  table: OpenTable,
  move: Move,
  call: Call,
): AsyncIterable<Progress> {
  const { storage } = catalog.context;
  const { destination } = move;
  const frozen = await freeze(catalog, table, move, call);
  if (frozen.redirect?.state === "ready") {
    yield { state: RedirectState.READY, destination, version: frozen.version };
    return;
  }
  const original = await beforeRedirect(table, frozen);
  relocationOf(table).assertRelocatable(original);
  await markDestination(storage, destination, frozen);

  const listed = await storage.list(table.location, { recursive: true });
  const wanted = listed.filter(({ name }) => !LEFT_BEHIND.some((prefix) => name.startsWith(prefix)));
  const stages = relocationOf(table).copyStages(wanted, original.version);
  const progress = {
    state: RedirectState.ENABLE_IN_PROGRESS,
    destination,
    version: frozen.version,
    filesDone: 0n,
    bytesDone: 0n,
    filesPlanned: BigInt(stages.flat().length),
    bytesPlanned: BigInt(sumBy(stages.flat(), (object) => object.sizeBytes)),
  };
  const route = { storage, source: table.location, destination, signal: call.signal };
  for (const run of stages.flatMap((stage) => [...runsOf(stage, PARALLEL_COPIES)])) {
    yield { ...progress };
    assertStillAt(await table.sequencer.newest(), frozen.version);
    await allFinished(run.map((object) => copyObject(route, object)));
    progress.filesDone += BigInt(run.length);
    progress.bytesDone += BigInt(sumBy(run, (object) => object.sizeBytes));
  }

  await verify(catalog, frozen, original.version, destination);
  const version = await setRedirect(
    catalog,
    table,
    { ...move, state: "ready", afterVersion: frozen.version },
    call,
  );
  yield { ...progress, state: RedirectState.READY, version };
}

function relocationOf({ log }: OpenTable): Relocation {
  if (!log.relocation) throw unsupported("redirect", "is not a feature of this table's format");
  return log.relocation;
}

/** Gives the version that is frozen for this move, or already redirected by it. Refuses what it can beforehand. */
async function freeze(catalog: Catalog, table: OpenTable, move: Move, call: Call): Promise<Snapshot> {
  const head = await table.sequencer.newest();
  const transition = { ...move, state: "enabling" } as const;
  if (head.redirect && head.redirect.state !== "dropping") {
    assertSameRedirect(head.redirect, transition);
    return head;
  }
  nextRedirect(head.redirect, transition);
  relocationOf(table).assertRelocatable(head);
  await assertEmpty(catalog.context.storage, move.destination);
  return table.snapshotAt(await setRedirect(catalog, table, transition, call));
}

/** The copy ends here, so no version of it has a feature that most engines refuse. */
async function beforeRedirect(table: OpenTable, frozen: Snapshot): Promise<Snapshot> {
  let snapshot = frozen;
  while (snapshot.redirect) snapshot = await table.snapshotAt(snapshot.version - 1n);
  return snapshot;
}

/** The copy must open, and hold every file of the frozen table. */
async function verify(
  catalog: Catalog,
  frozen: Snapshot,
  version: bigint,
  destination: string,
): Promise<void> {
  const failure = (problem: string): LakegateError =>
    new LakegateError("TABLE_CORRUPT", `the copy at ${destination} ${problem}; the table stays frozen`);
  const copy = await catalog.formats.delta.open({ location: destination }).latest();
  if (copy.tableId !== frozen.tableId || copy.version !== version || copy.files.size !== frozen.files.size) {
    throw failure(`is not version ${version} of the table`);
  }
  const objects = await catalog.context.storage.list(destination, { recursive: true });
  const sizes = new Map(objects.map(({ name, sizeBytes }) => [name, sizeBytes]));
  for (const file of frozen.files.values()) {
    const copied = copy.files.get(file.path);
    const isWhole =
      copied !== undefined &&
      haveSameDeletes(copied, file) &&
      sizes.get(file.path) === file.sizeBytes &&
      copied.deletes.every((deletes) => !("path" in deletes) || sizes.has(deletes.path));
    if (!isWhole) throw failure(`lacks ${file.path}, or its deletion vector, as the log states it`);
  }
}
