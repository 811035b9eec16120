import type { DescMessage, DescService, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import type { Call } from "../engine/context.ts";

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
      : AsyncIterable<MessageInitShape<Output>>
  : never;

/** One function for each RPC of a service, with streams as async iterables. */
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
