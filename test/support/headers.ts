import { create, type DescMethod, fromBinary, toBinary } from "@bufbuild/protobuf";
import {
  type ChannelCredentials,
  Client,
  credentials as channels,
  InterceptingCall,
  type Interceptor,
  Metadata,
} from "@grpc/grpc-js";
import { onTestFinished } from "vitest";
import { errorFromCall, errorFromStatus } from "../../clients/typescript/error.ts";
import { type Connection, connect } from "../../clients/typescript/index.ts";

/** A client, until the test ends, that sends `headers` with every call. */
export function clientOf(
  { address }: { address: string },
  headers: Record<string, string | Buffer> = {},
  credentials?: ChannelCredentials,
): Connection {
  const interceptor: Interceptor = (options, next) =>
    new InterceptingCall(next(options), {
      start(metadata, listener, proceed) {
        for (const [name, value] of Object.entries(headers)) metadata.set(name, value);
        proceed(metadata, listener);
      },
    });
  const client = connect(address, { credentials, channelOptions: { interceptors: [interceptor] } });
  onTestFinished(() => client.close());
  return client;
}

export function bearer(token: string): Record<string, string> {
  return { authorization: `Bearer ${token}` };
}

/** Sends one message to an RPC of any kind, and gives the reason that it was refused for, or `OK`. */
export async function reasonOf(
  { address }: { address: string },
  method: DescMethod,
  request: object,
  headers: Record<string, string>,
): Promise<string> {
  const client = new Client(address, channels.createInsecure());
  const stream = client.makeBidiStreamRequest(
    `/${method.parent.typeName}/${method.name}`,
    (message) => Buffer.from(toBinary(method.input, create(method.input, message))),
    (bytes) => fromBinary(method.output, bytes),
    Metadata.fromHttp2Headers(headers),
  );
  try {
    const replies = await stream.end(request).toArray();
    const inReply = replies.find(({ outcome }) => outcome?.case === "status");
    return inReply ? errorFromStatus(inReply.outcome.value).reason : "OK";
  } catch (error) {
    return errorFromCall(error).reason;
  } finally {
    client.close();
  }
}
