import type { Tls } from "../../../../lib/config/tls.ts";
import type { Environment } from "../../../../lib/environment.ts";
import { LakegateError } from "../../../../lib/errors.ts";
import type { Logger } from "../../../../lib/telemetry/logger.ts";
import { openAuthFile, type Policy } from "./auth-file.ts";
import { type Caller, callerWith } from "./caller.ts";
import type { OidcVerifier } from "./oidc.ts";

/** What a caller showed, over gRPC or HTTP. */
export interface Credentials {
  /** The header's value. */
  readonly authorization: string | undefined;
  /** The name in a client certificate that the client CA signed. */
  readonly certificateName: string | undefined;
}

/** Throws `UNAUTHENTICATED`. */
export type Authenticator = (credentials: Credentials) => Promise<Caller>;

export interface AuthOptions {
  readonly authFile?: string;
  readonly oidcIssuer?: string;
  readonly oidcAudience?: string;
}

/** Undefined if the options ask for no authentication. */
export async function createAuthenticator(
  options: AuthOptions,
  tls: Tls | undefined,
  { environment, logger }: { environment: Environment; logger: Logger },
): Promise<Authenticator | undefined> {
  const oidc = await createVerifier(options, environment);
  const currentPolicy = options.authFile
    ? await openAuthFile(options.authFile, environment, logger)
    : undefined;
  const needsCertificate = tls?.clientCa !== undefined;
  if (!oidc && !currentPolicy && !needsCertificate) return undefined;

  return async ({ authorization, certificateName }) => {
    if (needsCertificate && certificateName === undefined) throw refused("a client certificate is needed");
    // With no rules to tell callers apart, the certificate is the whole test.
    if (!oidc && !currentPolicy) return callerWith(certificateName ?? "", [{ admin: ["*"] }]);
    const policy = await currentPolicy?.();
    if (authorization !== undefined) return byToken(authorization, policy, oidc);
    const grants = certificateName === undefined ? [] : (policy?.forCertificate(certificateName) ?? []);
    if (grants.length === 0) throw refused("a bearer token is needed");
    return callerWith(certificateName ?? "", grants);
  };
}

async function byToken(
  authorization: string,
  policy: Policy | undefined,
  oidc: OidcVerifier | undefined,
): Promise<Caller> {
  const token = /^Bearer +(\S+)$/i.exec(authorization)?.[1];
  if (token === undefined) throw refused("the authorization header is not `Bearer TOKEN`");
  const listed = policy?.byToken(token);
  if (listed) return listed;
  if (!oidc || token.split(".").length !== 3) throw refused("the token is not known");
  const { subject, groups, grants } = await oidc.verify(token);
  return callerWith(subject, [grants, ...(policy?.forOidc(subject, groups) ?? [])]);
}

async function createVerifier(
  { oidcIssuer, oidcAudience }: AuthOptions,
  environment: Environment,
): Promise<OidcVerifier | undefined> {
  if (!oidcIssuer && !oidcAudience) return undefined;
  if (!oidcIssuer || !oidcAudience) {
    throw new LakegateError("BAD_REQUEST", "OIDC needs both --oidc-issuer and --oidc-audience");
  }
  const { OidcVerifier } = await import("./oidc.ts");
  return new OidcVerifier(oidcIssuer, oidcAudience, environment);
}

function refused(detail: string): LakegateError {
  return new LakegateError("UNAUTHENTICATED", detail);
}
