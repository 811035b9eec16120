import { defaultProvider } from "@aws-sdk/credential-provider-node";
import type { Variables } from "../storage/remote/store.ts";
import { keysOf } from "../storage/s3/keys.ts";

/** The keys in the variables, or else those of a web identity, a profile, the container or the instance. */
export function awsCredentials(
  env: Variables,
): NonNullable<ReturnType<typeof keysOf>> | ReturnType<typeof defaultProvider> {
  // The SDK's notice about its own later releases would be the one line of the log that is not JSON.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  return keysOf(env) ?? defaultProvider();
}
