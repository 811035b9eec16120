import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { LakegateError } from "../../../../lib/errors.ts";
import { type Fragment, FragmentSchema } from "../../../../lib/gen/lakegate/v1/commit_pb.ts";
import type { ContributeRequest } from "../../../../lib/gen/lakegate/v1/writer_pb.ts";
import { confine } from "../../../../lib/storage/location.ts";
import { assertAllowed } from "../../rules/definition.ts";
import { digestOf } from "../digest.ts";
import { sortFragments } from "../fragments/fragments.ts";
import type { EpochPart, WriterRecord } from "./record.ts";
import { checkedEpoch, checkedName } from "./requests.ts";
import { withPart } from "./rules.ts";
import type { Writer } from "./writer.ts";

/** Keeps one task's fragments, and their files from vacuum. Prepare checks them against the table. */
export async function contribute(writer: Writer, request: ContributeRequest): Promise<{ replayed: boolean }> {
  const { table, store } = writer;
  const { fence, fragments } = request;
  const part = {
    epoch: checkedEpoch(request.epoch),
    name: checkedName(request.part, "the part"),
    id: store.newId(fence),
    digest: digestOf({ fragments }),
  };
  await table.assertNotRedirected();
  assertAllowed(table.head, false);
  const paths = [];
  for (const { path } of sortFragments(fragments).added) {
    paths.push((await confine(table.context.storage, table.location, path)).path);
  }
  const add = (record: WriterRecord | undefined): WriterRecord =>
    withPart(writer.heldBy(record, fence), part);
  add(await writer.read());
  await table.sequencer.vacuumLists.assertUnlisted(paths);

  const encoded = fragments.map((each) => Buffer.from(toBinary(FragmentSchema, each)).toString("base64"));
  await store.write(part.id, { formatVersion: 1, fragments: encoded, paths });
  const { before, after } = await writer.update(add);
  if (before === after) await store.remove(part.id);
  return { replayed: before === after };
}

export function partsNamed(record: WriterRecord, epoch: number, names: readonly string[]): EpochPart[] {
  const parts = new Map(record.parts.filter((part) => part.epoch === epoch).map((part) => [part.name, part]));
  return names.map((name) => parts.get(name) ?? missing(epoch, name));
}

export async function fragmentsOf({ store }: Writer, parts: readonly EpochPart[]): Promise<Fragment[]> {
  const fragments = [];
  for (const { id, epoch, name } of parts) {
    const content = (await store.readPart(id)) ?? missing(epoch, name);
    for (const text of content.fragments)
      fragments.push(fromBinary(FragmentSchema, Buffer.from(text, "base64")));
  }
  return fragments;
}

function missing(epoch: number, name: string): never {
  throw new LakegateError("BAD_REQUEST", `this holder has contributed no part ${name} to epoch ${epoch}`);
}
