import { hostname } from "node:os";
import { formatAddress, type HostAndPort, isWildcard } from "../../../../lib/config/address.ts";
import type { Tls } from "../../../../lib/config/tls.ts";
import { addGauge } from "../../../../lib/telemetry/gauges.ts";
import type { Tracing } from "../../../../lib/telemetry/tracing.ts";
import type { Context } from "../../engine/context.ts";
import type { OpenTables } from "../../tables/open-tables.ts";
import type { Layer } from "../handlers.ts";
import { gatheringWork } from "./gather-work.ts";
import type { LeaseStore } from "./leases.ts";
import { Ownership } from "./ownership.ts";
import { Peers } from "./peers.ts";
import { Router } from "./router.ts";

export interface ClusterOptions {
  /** The same for all processes on one warehouse, and for no others. */
  readonly id: string;
  readonly leases: LeaseStore;
  /** Where other coordinators reach this one. Default: the address that it listens on. */
  readonly advertise: HostAndPort | undefined;
}

/** One coordinator's part in a cluster. */
export interface Membership {
  readonly layer: Layer;
  /** Starts taking leases, once calls can be forwarded here. */
  start(listening: HostAndPort): void;
  ifOwner: Ownership["ifOwner"];
  handOver(): Promise<void>;
  close(): void;
}

export function joinCluster(
  context: Context,
  tables: OpenTables,
  { id, leases, advertise, tls, tracing }: ClusterOptions & { tls: Tls | undefined; tracing: Tracing },
): Membership {
  const ownership = new Ownership(context, leases, tables);
  const peers = new Peers(context, { clusterId: id, tls, tracing });
  addGauge(
    context.metrics.registry,
    "leases_held",
    "Tables that this coordinator owns",
    () => ownership.heldCount,
  );
  const router = new Router(context, ownership, peers, tracing);
  const gather = gatheringWork(ownership, peers, context.environment);
  return {
    layer: (method, next) => router.layer(method, gather(method, next)),
    start: ({ host, port }) =>
      ownership.start(formatAddress(advertise ?? { host: isWildcard(host) ? hostname() : host, port })),
    ifOwner: (table, work) => ownership.ifOwner(table, work),
    handOver: () => ownership.handOver(),
    close: () => peers.close(),
  };
}
