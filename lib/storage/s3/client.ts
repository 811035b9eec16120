import { createHash } from "node:crypto";
import { S3, type S3ClientConfig } from "@aws-sdk/client-s3";
import { LakegateError } from "../../errors.ts";
import { httpUrlOf, SILENCE_TIMEOUT_MS } from "../remote/requests.ts";
import type { Variables } from "../remote/store.ts";
import { keysOf } from "./keys.ts";
import { type Encryption, S3Store } from "./store.ts";

const DEFAULT_MAX_ATTEMPTS = 6;
const CONNECT_TIMEOUT_MS = 10_000;
const ENCRYPTIONS = ["AES256", "aws:kms", "aws:kms:dsse"] as const;
const COMMANDS_WITH_MD5 = ["PutObjectCommand", "UploadPartCommand", "DeleteObjectsCommand"];

type Credentials = S3ClientConfig["credentials"];

/** `credentials` take the place of those that the variables give. */
export function openS3(env: Variables, credentials: Credentials = keysOf(env)): S3Store {
  const encryption = encryptionOf(env);
  return new S3Store(withContentMd5(createClient(env, credentials)), encryption);
}

export function openS3With(keys: Variables, env: Variables): S3Store | undefined {
  const credentials = keysOf(keys);
  return credentials && openS3({ ...env, AWS_REGION: keys.AWS_REGION || env.AWS_REGION }, credentials);
}

/**
 * A client set up by the `AWS_*` variables. Without keys among them, the SDK looks where it always does: a web
 * identity token, a profile, the container's or the instance's role. It retries throttling, server errors and
 * broken connections, with a growing random delay.
 */
function createClient(env: Variables, credentials: Credentials): S3 {
  // The SDK's notice about its own later releases would be the one line of the log that is not JSON.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const endpoint = endpointOf(env);
  const region = env.AWS_REGION || env.AWS_DEFAULT_REGION || (endpoint && "us-east-1");
  return new S3({
    ...(endpoint ? { endpoint, forcePathStyle: true } : { followRegionRedirects: true }),
    ...(region ? { region } : {}),
    ...(credentials ? { credentials } : {}),
    maxAttempts: maxAttemptsOf(env),
    // Many stores refuse the newer checksums.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
    requestHandler: {
      connectionTimeout: CONNECT_TIMEOUT_MS,
      socketTimeout: SILENCE_TIMEOUT_MS,
      // RemoteStorage bounds the requests. Waiting here for a socket would count against the time to connect.
      httpAgent: { maxSockets: Number.POSITIVE_INFINITY },
      httpsAgent: { maxSockets: Number.POSITIVE_INFINITY },
    },
  });
}

/**
 * Object Lock demands a checksum of each write, and a batch delete always does. `Content-MD5` is the one that every
 * store takes, so it replaces the SDK's choice.
 */
function withContentMd5(client: S3): S3 {
  client.middlewareStack.add(
    (next, { commandName = "" }) =>
      (args) => {
        if (!COMMANDS_WITH_MD5.includes(commandName)) return next(args);
        const { headers, body = "" } = args.request as {
          headers: Record<string, string>;
          body?: string | Uint8Array;
        };
        for (const name of Object.keys(headers))
          if (/^x-amz-(sdk-)?checksum-/i.test(name)) delete headers[name];
        headers["content-md5"] = createHash("md5").update(body).digest("base64");
        return next(args);
      },
    { step: "build", priority: "low" },
  );
  return client;
}

function encryptionOf(env: Variables): Encryption {
  const keyId = env.AWS_SSE_KMS_KEY_ID || undefined;
  const bucketKey = env.AWS_SSE_BUCKET_KEY_ENABLED?.toLowerCase() || undefined;
  const asked = env.AWS_SERVER_SIDE_ENCRYPTION || (keyId && "aws:kms");
  const kind = ENCRYPTIONS.find((each) => each === asked);
  const refusal = (detail: string): LakegateError => new LakegateError("BAD_REQUEST", detail);
  if (asked && !kind) throw refusal(`AWS_SERVER_SIDE_ENCRYPTION is none of ${ENCRYPTIONS.join(", ")}`);
  if (keyId && kind === "AES256") throw refusal("AWS_SSE_KMS_KEY_ID does not go with the encryption AES256");
  if (bucketKey && bucketKey !== "true" && bucketKey !== "false")
    throw refusal("AWS_SSE_BUCKET_KEY_ENABLED is neither true nor false");
  return {
    ServerSideEncryption: kind,
    SSEKMSKeyId: keyId,
    BucketKeyEnabled: bucketKey ? bucketKey === "true" : undefined,
  };
}

function endpointOf(env: Variables): string | undefined {
  const name = env.AWS_ENDPOINT_URL_S3 ? "AWS_ENDPOINT_URL_S3" : "AWS_ENDPOINT_URL";
  const endpoint = env[name];
  return endpoint ? httpUrlOf(name, endpoint) : undefined;
}

function maxAttemptsOf(env: Variables): number {
  const attempts = Number(env.AWS_MAX_ATTEMPTS || DEFAULT_MAX_ATTEMPTS);
  if (Number.isInteger(attempts) && attempts >= 1) return attempts;
  throw new LakegateError("BAD_REQUEST", "AWS_MAX_ATTEMPTS is not a whole number above 0");
}
