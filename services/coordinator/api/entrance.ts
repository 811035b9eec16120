import type { PeerCertificate } from "node:tls";
import type { DescMethod } from "@bufbuild/protobuf";
import type { Metadata, ServerUnaryCall } from "@grpc/grpc-js";
import type { Tls } from "../../../lib/config/tls.ts";
import { toLakegateError } from "../../../lib/errors.ts";
import type { Logger } from "../../../lib/telemetry/logger.ts";
import type { Carrier, Tracing } from "../../../lib/telemetry/tracing.ts";
import type { Authenticator, Credentials } from "./auth/authenticator.ts";
import { ANYONE, type Caller } from "./auth/caller.ts";
import { coordinatorTest, nameOf } from "./auth/certificates.ts";
import { CERTIFICATE_HEADER, CLUSTER_HEADER, declined } from "./cluster/protocol.ts";
import { fieldsOf, fullNameOf, type Rpc } from "./handlers.ts";

export interface EntranceOptions {
  readonly logger: Logger;
  readonly tracing: Tracing;
  readonly tls: Tls | undefined;
  readonly authenticator: Authenticator | undefined;
  /** Absent when the coordinator runs alone. */
  readonly clusterId: string | undefined;
}

/** What is known of a call once it has ended, as far as it got. */
export interface Visit {
  request?: object | undefined;
  principal?: string | undefined;
}

type Surface = Pick<ServerUnaryCall<unknown, unknown>, "metadata" | "getDeadline" | "getAuthContext">;

const MAX_LOGGED_NAME_CHARACTERS = 200;

/** Where every call comes in: it learns who is calling, and leaves a span and a log line. */
export class Entrance {
  readonly logger: Logger;
  readonly #options: EntranceOptions;
  readonly #isCoordinator: (peer: PeerCertificate | undefined) => boolean;

  constructor(options: EntranceOptions) {
    this.logger = options.logger;
    this.#options = options;
    this.#isCoordinator = options.tls ? coordinatorTest(options.tls) : () => false;
  }

  async identify(credentials: Credentials): Promise<Caller> {
    return this.#options.authenticator?.(credentials) ?? ANYONE;
  }

  async admit(call: Surface, signal: AbortSignal): Promise<Rpc> {
    const cluster = header(call.metadata, CLUSTER_HEADER);
    const isForwarded = cluster !== undefined;
    if (isForwarded && cluster !== this.#options.clusterId) throw declined("it serves another warehouse");
    const credentials = {
      authorization: header(call.metadata, "authorization"),
      certificateName: this.#certificateName(call, isForwarded),
    };
    const caller = await this.identify(credentials);
    const deadlineMs = Number(call.getDeadline());
    return { signal, principal: caller.principal, caller, credentials, deadlineMs, isForwarded };
  }

  observe<Result>(
    method: DescMethod,
    parent: Carrier | undefined,
    work: (visit: Visit) => Promise<Result>,
  ): Promise<Result> {
    const { tracing, logger } = this.#options;
    return tracing.span(fullNameOf(method), { kind: "server", parent }, async () => {
      const visit: Visit = {};
      let reason: string | undefined;
      try {
        return await work(visit);
      } catch (error) {
        reason = toLakegateError(error).reason;
        throw error;
      } finally {
        const table = fieldsOf(visit.request).table?.slice(0, MAX_LOGGED_NAME_CHARACTERS);
        const facts = { rpc: method.name, table, principal: visit.principal, reason };
        tracing.annotate({ "rpc.system": "grpc", "lakegate.table": table, "enduser.id": visit.principal });
        if (reason === "UNAUTHENTICATED" || reason === "PERMISSION_DENIED")
          logger.info(facts, "access refused");
        else logger.debug(facts, "call ended");
      }
    });
  }

  #certificateName(call: Surface, isForwarded: boolean): string | undefined {
    if (!this.#options.tls?.clientCa) return undefined;
    const peer = call.getAuthContext().sslPeerCertificate;
    if (!isForwarded) return nameOf(peer);
    if (!this.#isCoordinator(peer)) throw declined("the sender's certificate is not a coordinator's");
    return header(call.metadata, CERTIFICATE_HEADER);
  }
}

export function header(metadata: Metadata, name: string): string | undefined {
  return metadata.get(name)[0]?.toString();
}
