import { columnsMomentOf, type Intent } from "../checker/history.ts";
import { between } from "../checker/rows.ts";
import type { Client } from "./client.ts";

export async function optimize(client: Client): Promise<void> {
  await client.call("optimize", { purgeDeletes: client.random.chance(0.5) });
}

/** With a retention far under any safe one, so that it races with every writer. */
export async function vacuum(client: Client): Promise<void> {
  const { retentionMs } = client.run.scenario;
  const retention = { seconds: BigInt(Math.floor(retentionMs / 1000)), nanos: (retentionMs % 1000) * 1e6 };
  const { observer } = client.run.table;
  const from = observer.now;
  const { reply } = await client.call("vacuum", { retention, force: true });
  if (reply && observer.source.during(observer.since(from)).every(({ definition }) => definition.redirect))
    client.run.violations.push("redirect: a vacuum ran on a table with a redirect");
}

export async function restore(client: Client): Promise<void> {
  const { run, random } = client;
  const target = random.pick(
    run.table.observer.versions
      .slice(1)
      .filter(({ definition }) => !definition.redirect)
      .slice(-6),
  );
  const intent: Intent = {
    reads: [],
    mayHarmEpochs: true,
    // Iceberg keeps its properties.
    redefine: ({ watermark }) => ({
      ...run.table.observer.source.at(columnsMomentOf(target, run.requests)).definition,
      ...(run.scenario.variant.format === "iceberg" && { watermark }),
    }),
    effect: (rows) => between(rows, target.rows),
  };
  const refusals = run.mayVacuum ? ["FILE_VACUUMED", "SNAPSHOT_TOO_OLD"] : [];
  await client.write(
    { method: "restore", fields: { version: BigInt(target.number), force: true }, intent },
    refusals,
  );
}
