import { S3 } from "@aws-sdk/client-s3";
import { LakegateError } from "../../errors.ts";

export type Variables = Readonly<Record<string, string | undefined>>;

const DEFAULT_MAX_ATTEMPTS = 6;
const CONNECT_TIMEOUT_MS = 10_000;
/** How long a connection may be silent. A transfer that moves may take any time. */
const SILENCE_TIMEOUT_MS = 30_000;

/**
 * A client set up by the `AWS_*` variables. Without keys among them, the SDK looks where it always does: a web
 * identity token, a profile, the container's or the instance's role. It retries throttling, server errors and
 * broken connections, with a growing random delay.
 */
export function createClient(env: Variables): S3 {
  // The SDK's notice about its own later releases would be the one line of the log that is not JSON.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const endpoint = endpointOf(env);
  const region = env.AWS_REGION || env.AWS_DEFAULT_REGION || (endpoint && "us-east-1");
  const credentials = keysOf(env);
  return new S3({
    ...(endpoint ? { endpoint, forcePathStyle: true } : { followRegionRedirects: true }),
    ...(region ? { region } : {}),
    ...(credentials ? { credentials } : {}),
    maxAttempts: maxAttemptsOf(env),
    // The signature covers each body's SHA-256 already, and many stores refuse the newer checksums.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
    requestHandler: {
      connectionTimeout: CONNECT_TIMEOUT_MS,
      socketTimeout: SILENCE_TIMEOUT_MS,
      // S3Storage bounds the requests. Waiting here for a socket would count against the time to connect.
      httpAgent: { maxSockets: Number.POSITIVE_INFINITY },
      httpsAgent: { maxSockets: Number.POSITIVE_INFINITY },
    },
  });
}

function endpointOf(env: Variables): string | undefined {
  const name = env.AWS_ENDPOINT_URL_S3 ? "AWS_ENDPOINT_URL_S3" : "AWS_ENDPOINT_URL";
  const endpoint = env[name];
  if (!endpoint) return undefined;
  if (/^https?:\/\//i.test(endpoint) && URL.canParse(endpoint)) return endpoint;
  throw new LakegateError("BAD_REQUEST", `${name} is not an http:// or https:// URL`);
}

function keysOf(env: Variables) {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
  if (!accessKeyId && !secretAccessKey) return undefined;
  if (!accessKeyId || !secretAccessKey) {
    throw new LakegateError(
      "BAD_REQUEST",
      "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither",
    );
  }
  const sessionToken = env.AWS_SESSION_TOKEN;
  return { accessKeyId, secretAccessKey, ...(sessionToken ? { sessionToken } : {}) };
}

function maxAttemptsOf(env: Variables): number {
  const attempts = Number(env.AWS_MAX_ATTEMPTS || DEFAULT_MAX_ATTEMPTS);
  if (Number.isInteger(attempts) && attempts >= 1) return attempts;
  throw new LakegateError("BAD_REQUEST", "AWS_MAX_ATTEMPTS is not a whole number above 0");
}
