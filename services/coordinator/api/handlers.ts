import type {
  DescMessage,
  DescMethod,
  DescService,
  MessageInitShape,
  MessageShape,
} from "@bufbuild/protobuf";
import type { Timestamp } from "@bufbuild/protobuf/wkt";
import type { Call } from "../engine/context.ts";
import type { Credentials } from "./auth/authenticator.ts";
import type { Caller } from "./auth/caller.ts";

type Handler<Method> = Method extends {
  methodKind: infer Kind;
  input: infer Input extends DescMessage;
  output: infer Output extends DescMessage;
}
  ? (
      request: Kind extends "unary" | "server_streaming"
        ? MessageShape<Input>
        : AsyncIterable<MessageShape<Input>>,
      call: Call,
    ) => Kind extends "unary" | "client_streaming"
      ? Promise<MessageInitShape<Output>>
      : AsyncIterable<MessageInitShape<Output> | Uint8Array>
  : never;

/** One function for each RPC of a service, with streams as async iterables. A streamed reply may be encoded already. */
export type Handlers<Service extends DescService> = {
  readonly [Name in keyof Service["method"]]: Handler<Service["method"][Name]>;
};

/** A service with its handlers, by each method's local name. */
export interface ServiceBinding {
  readonly service: DescService;
  readonly handlers: Readonly<Record<string, unknown>>;
}

export function serving<Service extends DescService>(
  service: Service,
  handlers: Handlers<Service>,
): ServiceBinding {
  return { service, handlers };
}

/** A call, with what the layers in front of its handler need to know. */
export interface Rpc extends Call {
  readonly caller: Caller;
  readonly credentials: Credentials;
  /** Milliseconds since 1970, or infinite. */
  readonly deadlineMs: number;
  /** Another coordinator sent it on, so it goes no further. */
  readonly isForwarded: boolean;
}

/** Takes a message or a stream of them, and gives a message or a stream, as its method says. */
export type AnyHandler = (request: unknown, rpc: Rpc) => Promise<object> | AsyncIterable<object>;

/** Something that every RPC passes through, whatever its service. */
export type Layer = (method: DescMethod, next: AnyHandler) => AnyHandler;

/** The fields that mean the same in every request that has them. */
export interface CommonFields {
  readonly table?: string;
  readonly namespace?: string;
  readonly newName?: string;
  readonly writer?: string;
  readonly requestId?: string;
  readonly firstSentAt?: Timestamp;
  readonly location?: string;
  readonly destination?: string;
  readonly catalog?: string;
  readonly dryRun?: boolean;
}

/** An upload has them in its first part. A transaction's table is the lowest of its names, in whatever order they come. */
export function fieldsOf(request: object | undefined): CommonFields {
  const { part, table, tables } = (request ?? {}) as {
    part?: { value?: object };
    table?: string;
    tables?: readonly { table?: string }[];
  };
  if (tables && table === undefined) return { ...request, table: tables.map((each) => each.table).sort()[0] };
  return (part ? part.value : request) ?? {};
}

export function streamsRequests({ methodKind }: DescMethod): boolean {
  return methodKind === "client_streaming" || methodKind === "bidi_streaming";
}

export function streamsReplies({ methodKind }: DescMethod): boolean {
  return methodKind === "server_streaming" || methodKind === "bidi_streaming";
}

export function fullNameOf(method: DescMethod): string {
  return `${method.parent.typeName}/${method.name}`;
}
