import type { DescField, DescMessage } from "@bufbuild/protobuf";
import { type FromTable, FromTableSchema } from "../../../../lib/gen/lakegate/v1/common_pb.ts";

type Message = Readonly<Record<string, unknown>>;

/** Makes a function that gives the table of each `fromTable` in a request. It enters only fields that can hold one. */
export function sourceNamesIn(schema: DescMessage): (request: object) => string[] {
  const ways = waysToSources(schema);
  const find = (type: DescMessage, message: Message): string[] =>
    type.typeName === FromTableSchema.typeName
      ? [(message as FromTable).table]
      : (ways.get(type) ?? []).flatMap((field) =>
          messagesIn(message, field).flatMap((inner) => find(field.message as DescMessage, inner)),
        );
  return (request) => find(schema, request as Message);
}

/** For each message type under `root` that can hold a `fromTable`, the fields through which it can. */
function waysToSources(root: DescMessage): Map<DescMessage, DescField[]> {
  const types = new Set([root]);
  for (const { fields } of types) for (const { message } of fields) if (message) types.add(message);
  const holders = new Set([...types].filter(({ typeName }) => typeName === FromTableSchema.typeName));
  for (const held of holders)
    for (const type of types) if (type.fields.some(({ message }) => message === held)) holders.add(type);
  return new Map(
    [...holders].map((type) => [type, type.fields.filter(({ message }) => message && holders.has(message))]),
  );
}

function messagesIn(parent: Message, { oneof, localName, fieldKind }: DescField): Message[] {
  const chosen = oneof && (parent[oneof.localName] as { case?: string; value?: unknown } | undefined);
  const value = oneof ? chosen?.case === localName && chosen.value : parent[localName];
  if (!value) return [];
  return fieldKind === "message" ? [value as Message] : Object.values(value);
}
