import type { NamespaceService } from "../../../lib/gen/lakegate/v1/namespace_pb.ts";
import type { Handlers, Rpc } from "./handlers.ts";
import type { Namespaces } from "./namespaces.ts";

export function namespaceService(namespaces: Namespaces): Handlers<typeof NamespaceService> {
  return {
    createNamespace: ({ namespace, properties }) => namespaces.create(namespace, properties).then(() => ({})),
    getNamespace: async ({ namespace }, call) => ({
      properties: await namespaces.readBy((call as Rpc).caller, namespace.split(".")),
    }),
    listNamespaces: async ({ parent }, call) => ({
      namespaces: await namespaces.childrenFor((call as Rpc).caller, parent === "" ? [] : parent.split(".")),
    }),
    alterNamespace: async ({ namespace, set, unset }) => ({
      removed: await namespaces.update(namespace.split("."), set, unset),
    }),
    dropNamespace: ({ namespace }) => namespaces.drop(namespace.split(".")).then(() => ({})),
  };
}
