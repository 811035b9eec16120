import { between, type Row } from "../checker/rows.ts";
import type { Client } from "./client.ts";

export async function optimize(client: Client): Promise<void> {
  await client.call("optimize", { purgeDeletes: client.random.chance(0.5) });
}

/** With a retention far under any safe one, so that it races with every writer. */
export async function vacuum(client: Client): Promise<void> {
  const { retentionMs } = client.run.scenario;
  const retention = { seconds: BigInt(Math.floor(retentionMs / 1000)), nanos: (retentionMs % 1000) * 1e6 };
  await client.call("vacuum", { retention, force: true });
}

export async function restore(client: Client): Promise<void> {
  const { run, random } = client;
  const { versions } = run.table.observer;
  const target = versions[random.between(Math.max(1, versions.length - 6), versions.length - 1)];
  const intent = { reads: [], effect: (rows: readonly Row[]) => between(rows, target.rows) };
  const refusals = ["WRITER_PREPARED", ...(run.mayVacuum ? ["FILE_VACUUMED", "SNAPSHOT_TOO_OLD"] : [])];
  await client.write(
    { method: "restore", fields: { version: BigInt(target.number), force: true }, intent },
    refusals,
  );
}
