import { parse, stringify } from "lossless-json";
import type { AvroRecord } from "../checker/avro.ts";
import type { Definition } from "../checker/definition.ts";
import type { Request } from "../checker/history.ts";
import { type IcebergReader, NAME_PREFIX } from "../checker/iceberg-reader.ts";
import { NO_CHANGE } from "../checker/rows.ts";
import type { Run } from "../run.ts";
import { someAlteration } from "./alterations.ts";
import type { Client } from "./client.ts";
import { writeSnapshot } from "./iceberg-snapshots.ts";
import { planOutsideCommit } from "./outside-commits.ts";

// Clients of the Iceberg REST catalog. They write their own files, and Lakegate commits them.

/** The time between a client's loading the table and its commit. */
const MAX_WORK_MS = 30;
const STALE = "CONCURRENT_TRANSACTION";

interface Commit {
  readonly requirements: readonly object[];
  readonly updates: readonly object[];
}

function newestMetadata({ table }: Run): AvroRecord {
  return parse(table.read((table.reader as IcebergReader).metadataLocation(0)).toString());
}

function moveMain(metadata: AvroRecord, snapshot: AvroRecord): Commit {
  return {
    requirements: [
      { type: "assert-ref-snapshot-id", ref: "main", "snapshot-id": metadata["current-snapshot-id"] },
    ],
    updates: [
      {
        action: "set-snapshot-ref",
        "ref-name": "main",
        type: "branch",
        "snapshot-id": snapshot["snapshot-id"],
      },
    ],
  };
}

/** A status under 500 says that the commit has not landed and never will, even after an earlier try. */
async function send(client: Client, request: Request, commit: Commit, maxTries: number): Promise<void> {
  const { run, random } = client;
  const { observer } = run.table;
  const { name, intent } = request;
  const from = observer.now;
  const fields = { writer: name, text: stringify(commit) };
  // A vacuum with a short retention takes the files of a commit that is still on its way.
  const expected = [STALE, ...(run.mayVacuum ? ["FILE_VACUUMED", "BAD_FILE", "BAD_REQUEST"] : [])];
  for (let tries = 1; tries <= maxTries && request.outcome.kind === "unknown"; tries++) {
    await run.world.scheduler.sleep(random.below(MAX_WORK_MS));
    const { error } = await client.call("restCommit", fields, { expected, intent, from });
    const span = observer.since(from);
    if (!error) request.outcome = { kind: "acknowledged", span };
    else if ((error.httpStatus ?? 500) < 500) request.outcome = { kind: "refused", refusal: error, span };
    if (
      error?.reason === STALE &&
      observer.source.during(span).length === 1 &&
      !observer.hadPreparedEpoch(span)
    )
      run.violations.push(
        `needless: nothing has landed since ${name} loaded the table, yet: ${error.detail}`,
      );
  }
}

async function commitSnapshot(client: Client): Promise<void> {
  const { run, random } = client;
  const commit = planOutsideCommit(run, random, "rest");
  if (!commit) return;
  const metadata = newestMetadata(run);
  const snapshot = writeSnapshot(run, run.table.reader as IcebergReader, metadata, commit);
  const { requirements, updates } = moveMain(metadata, snapshot);
  commit.request.intent.columnsAt = run.table.observer.now;
  await send(
    client,
    commit.request,
    { requirements, updates: [{ action: "add-snapshot", snapshot }, ...updates] },
    3,
  );
}

/** The writer would never send that epoch again, so this must be refused. */
async function rollBackPastEpoch(client: Client): Promise<void> {
  const { run } = client;
  const version = run.table.observer.versions.findLast(({ names }) =>
    names.some((name) => run.writers.epochs.has(name)),
  );
  const metadata = newestMetadata(run);
  const target = metadata.snapshots.find(
    (each: AvroRecord) => Number(each["sequence-number"]) + 1 === version?.number,
  );
  if (!target) return commitSnapshot(client);
  // The snapshot may have expired meanwhile.
  const expected = [STALE, "INVALID_TRANSITION", ...(run.mayVacuum ? ["BAD_REQUEST"] : [])];
  const { reply } = await client.call(
    "restCommit",
    { text: stringify(moveMain(metadata, target)) },
    { expected },
  );
  if (reply)
    run.violations.push(`fence: a REST client rolled back version ${version?.number}, which holds an epoch`);
}

async function load(client: Client): Promise<void> {
  const { table, violations } = client.run;
  const from = table.observer.now;
  const { reply } = await client.call("restLoad", {});
  if (!reply) return;
  const { "last-sequence-number": number, properties } = JSON.parse(reply.text).metadata;
  const newest = table.observer.source.during(table.observer.since(from));
  if (
    !newest.some(
      (each) => each.number === number && each.definition.watermark === properties["etl.watermark"],
    )
  )
    violations.push(
      `fresh: a REST client loaded an old state of version ${number} when ${newest[0].number} existed`,
    );
}

export function restWrite(client: Client): Promise<void> {
  return client.random.pick([commitSnapshot, commitSnapshot, commitSnapshot, rollBackPastEpoch, load])(
    client,
  );
}

/** It has no snapshot by which a second try could be told from a new commit, so it is sent once. */
export function restAlter(client: Client): Promise<void> {
  const { run, random } = client;
  const seen = run.table.observer.newest.definition;
  const { fits, redefine, mayHarmEpochs } = someAlteration(run, random);
  if (fits?.(seen) === false) return load(client);
  const name = run.newName("rest");
  const intent = { reads: [], mayHarmEpochs, redefine, effect: () => NO_CHANGE };
  const request: Request = { name, intent, outcome: { kind: "unknown" } };
  run.requests.set(name, request);
  const wanted = redefine(seen);
  const isProperty = wanted.watermark !== seen.watermark;
  const { requirements, updates } = isProperty
    ? { requirements: [], updates: [] }
    : replaceSchema(newestMetadata(run), wanted);
  const properties = {
    [NAME_PREFIX + name]: "sent",
    ...(isProperty && { "etl.watermark": wanted.watermark }),
  };
  run.world.scheduler.note(
    () =>
      `${name} wants ${wanted.columns.map((column) => column.name)} ${wanted.comment} ${wanted.watermark}`,
  );
  return send(
    client,
    request,
    { requirements, updates: [...updates, { action: "set-properties", updates: properties }] },
    1,
  );
}

function replaceSchema(metadata: AvroRecord, { columns, comment }: Definition): Commit {
  const { schemas, "current-schema-id": schemaId, "last-column-id": lastId } = metadata;
  const current = schemas.find((schema: AvroRecord) => String(schema["schema-id"]) === String(schemaId));
  const added = { id: Number(lastId) + 1, type: "long", required: false };
  const fields = columns.map(({ name }, index) => ({
    ...(current.fields[index] ?? added),
    name,
    doc: index === 0 ? comment : undefined,
  }));
  return {
    requirements: [
      { type: "assert-current-schema-id", "current-schema-id": schemaId },
      { type: "assert-last-assigned-field-id", "last-assigned-field-id": lastId },
    ],
    updates: [
      { action: "add-schema", schema: { type: "struct", "schema-id": schemas.length, fields } },
      { action: "set-current-schema", "schema-id": -1 },
    ],
  };
}
