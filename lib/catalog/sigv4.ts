import { Sha256 } from "@smithy/core/checksum";
import { SignatureV4 } from "@smithy/signature-v4";
import { LakegateError } from "../errors.ts";
import type { Variables } from "../storage/remote/store.ts";
import { awsCredentials } from "./aws.ts";
import type { Signer } from "./http-client.ts";

/** `service` is the name that AWS signs it under, such as `glue`, `s3tables` or `execute-api`. */
export function signerFor(service: string, given: string | undefined, env: Variables): Signer {
  const region = given ?? (env.AWS_REGION || env.AWS_DEFAULT_REGION);
  if (!region)
    throw new LakegateError("BAD_REQUEST", "a catalog with sigv4 needs the option region, or AWS_REGION");
  const signer = new SignatureV4({
    service,
    region,
    credentials: awsCredentials(env),
    sha256: Sha256,
  });
  return async ({ url, method, body, headers: { authorization, ...others } }) => {
    // The signature takes the place of a token, which Iceberg's clients then send under this name.
    const headers = {
      ...others,
      host: url.host,
      ...(authorization && { "original-authorization": authorization }),
    };
    const { protocol, hostname, pathname: path } = url;
    const query = Object.fromEntries(url.searchParams);
    return (await signer.sign({ method, protocol, hostname, path, query, headers, body })).headers;
  };
}
