import { once } from "node:events";
import { getDefaultHighWaterMark, setDefaultHighWaterMark } from "node:stream";
import { type DescMethod, fromBinary } from "@bufbuild/protobuf";
import {
  type ChannelOptions,
  Client,
  type ClientDuplexStream,
  connectivityState,
  credentials,
  Metadata,
  type StatusObject,
  status,
} from "@grpc/grpc-js";
import type { Tls } from "../../../../lib/config/tls.ts";
import { deferred } from "../../../../lib/deferred.ts";
import type { Carrier } from "../../../../lib/telemetry/tracing.ts";
import { encode } from "../bind.ts";
import { fullNameOf, type Rpc } from "../handlers.ts";
import { CERTIFICATE_HEADER, CLUSTER_HEADER, relayed } from "./protocol.ts";

/** How long calls wait for a connection before they are served here. */
const CONNECT_MS = 2_000;

const CHANNEL_OPTIONS: ChannelOptions = {
  "grpc.max_receive_message_length": -1,
  "grpc.max_send_message_length": -1,
  // A frozen owner keeps its sockets open. Pings find it out in about the time that its leases last.
  "grpc.keepalive_time_ms": 1_000,
  "grpc.keepalive_timeout_ms": 5_000,
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 1_000,
  "grpc.enable_retries": 0,
  "grpc.enable_http_proxy": 0,
  "grpc.enable_channelz": 0,
  "grpc.service_config_disable_resolution": 1,
  "grpc.use_local_subchannel_pool": 1,
};

/** The connection to another coordinator. */
export class Peer {
  readonly #client: Client;
  readonly #clusterId: string;
  #connecting: Promise<void> | undefined;

  constructor(address: string, clusterId: string, tls: Tls | undefined) {
    this.#clusterId = clusterId;
    const security = tls
      ? credentials.createSsl(tls.peerCa, tls.key, tls.cert)
      : credentials.createInsecure();
    this.#client = new Client(`dns:${address}`, security, {
      ...CHANNEL_OPTIONS,
      ...(tls?.serverName && { "grpc.ssl_target_name_override": tls.serverName }),
    });
  }

  /** Asked before anything is sent, since a call that fails later leaves its outcome unknown. */
  async isReachable(): Promise<boolean> {
    const channel = this.#client.getChannel();
    const state = channel.getConnectivityState(true);
    if (state === connectivityState.READY) this.#connecting = undefined;
    else {
      // One wait for each outage: once it has run out, later calls do not wait again.
      this.#connecting ??= this.#connect();
      await this.#connecting;
    }
    const isReady = channel.getConnectivityState(false) === connectivityState.READY;
    if (isReady) this.#connecting = undefined;
    return isReady;
  }

  /** Makes a call of any kind: on the wire, each is a two-way stream. */
  async *call(
    method: DescMethod,
    requests: Iterable<object> | AsyncIterable<object>,
    rpc: Rpc,
    trace: Carrier,
  ): AsyncIterable<object> {
    rpc.signal.throwIfAborted();
    const stream = withoutReadAhead(() =>
      this.#client.makeBidiStreamRequest(
        `/${fullNameOf(method)}`,
        (message: object) => encode(method.input, message),
        (bytes): object => fromBinary(method.output, bytes),
        this.#metadataFor(rpc, trace),
        { deadline: rpc.deadlineMs },
      ),
    );
    const ended = deferred<StatusObject>();
    stream.on("error", () => {}).once("status", ended.resolve);
    const done = new AbortController();
    const cancel = (): void => stream.cancel();
    rpc.signal.addEventListener("abort", cancel, { once: true });
    let sourceFailure: { error: unknown } | undefined;
    send(requests, stream, done.signal).catch((error: unknown) => {
      sourceFailure = { error };
      cancel();
    });
    try {
      yield* repliesOf(stream);
      const outcome = await ended.promise;
      if (outcome.code === status.OK) return;
      rpc.signal.throwIfAborted();
      throw sourceFailure ? sourceFailure.error : relayed(outcome);
    } finally {
      rpc.signal.removeEventListener("abort", cancel);
      done.abort(null);
      cancel();
    }
  }

  /** Calls that have started still finish. */
  close(): void {
    this.#client.close();
  }

  async #connect(): Promise<void> {
    const channel = this.#client.getChannel();
    const deadline = Date.now() + CONNECT_MS;
    for (let isLate = false; !isLate; ) {
      const state = channel.getConnectivityState(true);
      if (state !== connectivityState.IDLE && state !== connectivityState.CONNECTING) return;
      isLate = await new Promise((resolve) =>
        channel.watchConnectivityState(state, deadline, (error) => resolve(error !== undefined)),
      );
    }
  }

  #metadataFor({ credentials: { authorization, certificateName } }: Rpc, trace: Carrier): Metadata {
    const metadata = new Metadata();
    metadata.set(CLUSTER_HEADER, this.#clusterId);
    if (authorization !== undefined) metadata.set("authorization", authorization);
    if (certificateName !== undefined) metadata.set(CERTIFICATE_HEADER, Buffer.from(certificateName));
    for (const [name, value] of Object.entries(trace)) metadata.set(name, value);
    return metadata;
  }
}

type Stream = ClientDuplexStream<object, object>;

/** A stream would keep 16 replies for a caller that has stopped reading, and grpc-js takes no option for that. */
function withoutReadAhead(open: () => Stream): Stream {
  const usual = getDefaultHighWaterMark(true);
  setDefaultHighWaterMark(true, 1);
  try {
    return open();
  } finally {
    setDefaultHighWaterMark(true, usual);
  }
}

/** Throws only what the source throws. */
async function send(
  requests: Iterable<object> | AsyncIterable<object>,
  stream: Stream,
  done: AbortSignal,
): Promise<void> {
  for await (const request of requests) {
    const isOpen =
      stream.write(request) || (await once(stream, "drain", { signal: done }).catch(() => false));
    if (!isOpen || done.aborted) return;
  }
  stream.end();
}

async function* repliesOf(stream: Stream): AsyncIterable<object> {
  try {
    yield* stream.iterator({ destroyOnReturn: false });
  } catch {
    // The call's status says what went wrong.
  }
}
