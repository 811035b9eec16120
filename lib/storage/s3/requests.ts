import type { S3 } from "@aws-sdk/client-s3";
import { LakegateError } from "../../errors.ts";
import { codeOf } from "../failure.ts";
import { repeating } from "../remote/requests.ts";

const LOCATION = /^s3:\/\/([a-z0-9][\w.-]*)(?:\/(.*))?$/is;

export interface Address {
  readonly Bucket: string;
  readonly Key: string;
}

export function addressOf(location: string): Address {
  const [, bucket, key = ""] = LOCATION.exec(location) ?? [];
  if (bucket === undefined) throw new LakegateError("BAD_REQUEST", `${location} does not name a bucket`);
  return { Bucket: bucket, Key: key };
}

export function statusOf(error: unknown): number | undefined {
  return (error as { $metadata?: { httpStatusCode?: number } } | undefined)?.$metadata?.httpStatusCode;
}

/** A missing bucket is a fault, not an absence: a table in it must not look empty. */
export function isMissing(error: unknown): boolean {
  return statusOf(error) === 404 && (error as Error).name !== "NoSuchBucket";
}

/** To the SDK a request ends with its reply's headers, so a body that breaks off or stalls is fetched again here. */
export function getBytes(
  client: S3,
  request: Address & { Range?: string; IfMatch?: string },
): Promise<Uint8Array> {
  const isCutOff = (error: unknown): boolean =>
    error instanceof Error &&
    (codeOf(error) === "ECONNRESET" || error.name === "TimeoutError") &&
    !("$metadata" in error);
  return repeating(isCutOff, async () => {
    const { Body, ContentRange } = await client.getObject(request);
    const bytes = (await Body?.transformToByteArray()) ?? new Uint8Array();
    if (request.Range && !ContentRange && bytes.length > 0) throw new Error("the store ignores Range");
    return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  });
}
