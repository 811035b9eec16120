import { createRemoteJWKSet, errors, type JWTPayload, type JWTVerifyGetKey, jwtVerify } from "jose";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { isLoopback } from "../../../../lib/config/address.ts";
import type { Environment } from "../../../../lib/environment.ts";
import { LakegateError, messageOf } from "../../../../lib/errors.ts";
import { grantsShape } from "./auth-file.ts";
import type { Grants } from "./caller.ts";

export interface OidcIdentity {
  readonly subject: string;
  readonly groups: readonly string[];
  /** From the token's own `lakegate` claim. */
  readonly grants: Grants;
}

const FETCH_TIMEOUT_MS = 5_000;
/** After a failed discovery, callers get the same answer for this long, which spares the provider. */
const REDISCOVER_AFTER_MS = 1_000;
const CLOCK_TOLERANCE_SECONDS = 30;
/** A signature costs more than a small commit, so a verdict is kept, though never past the token's expiry. */
const VERDICT_MS = 60_000;
const MAX_VERDICTS = 10_000;

const discoverySchema = z.object({ issuer: z.string(), jwks_uri: z.string() });
const claimsSchema = z.object({
  sub: z.string().min(1),
  exp: z.number(),
  groups: z.array(z.string()).catch([]),
  lakegate: z.object(grantsShape).default({}),
});

/** Checks tokens against the keys that one issuer publishes. Only public-key signatures can match those. */
export class OidcVerifier {
  readonly #issuer: string;
  readonly #audience: string;
  readonly #environment: Environment;
  readonly #verdicts = new LRUCache<string, { identity: OidcIdentity; untilMs: number }>({
    max: MAX_VERDICTS,
  });
  #keys: Promise<JWTVerifyGetKey> | undefined;
  #rediscoverMs = Number.POSITIVE_INFINITY;

  constructor(issuer: string, audience: string, environment: Environment) {
    if (!isSecure(issuer)) throw new LakegateError("BAD_REQUEST", "--oidc-issuer must be an https URL");
    this.#issuer = issuer;
    this.#audience = audience;
    this.#environment = environment;
  }

  async verify(token: string): Promise<OidcIdentity> {
    const nowMs = this.#environment.now();
    const verdict = this.#verdicts.get(token);
    if (verdict && nowMs < verdict.untilMs) return verdict.identity;
    const claims = claimsSchema.safeParse(await this.#payloadOf(token, nowMs));
    if (!claims.success) throw refused(`its claim ${claims.error.issues[0]?.path.join(".")} is malformed`);
    const { sub: subject, exp, groups, lakegate: grants } = claims.data;
    const identity = { subject, groups, grants };
    this.#verdicts.set(token, { identity, untilMs: Math.min(nowMs + VERDICT_MS, exp * 1000) });
    return identity;
  }

  async #payloadOf(token: string, nowMs: number): Promise<JWTPayload> {
    try {
      const { payload } = await jwtVerify(token, this.#keyFor, {
        issuer: this.#issuer,
        audience: this.#audience,
        requiredClaims: ["sub", "exp"],
        clockTolerance: CLOCK_TOLERANCE_SECONDS,
        currentDate: new Date(nowMs),
      });
      return payload;
    } catch (error) {
      throw error instanceof LakegateError ? error : refused(messageOf(error));
    }
  }

  readonly #keyFor: JWTVerifyGetKey = async (header, token) => {
    if (!this.#keys || this.#environment.now() >= this.#rediscoverMs) {
      this.#rediscoverMs = Number.POSITIVE_INFINITY;
      this.#keys = this.#discover();
      this.#keys.catch(() => {
        this.#rediscoverMs = this.#environment.now() + REDISCOVER_AFTER_MS;
      });
    }
    try {
      return await (await this.#keys)(header, token);
    } catch (error) {
      const { JWKSNoMatchingKey, JWKSMultipleMatchingKeys, JOSENotSupported } = errors;
      const tokenFaults = [JWKSNoMatchingKey, JWKSMultipleMatchingKeys, JOSENotSupported];
      if (tokenFaults.some((fault) => error instanceof fault)) throw error;
      const detail = `the keys of ${this.#issuer} cannot be fetched: ${messageOf(error)}`;
      throw new LakegateError("IDENTITY_PROVIDER_UNAVAILABLE", detail, { cause: error });
    }
  };

  async #discover(): Promise<JWTVerifyGetKey> {
    const url = `${this.#issuer.replace(/\/$/, "")}/.well-known/openid-configuration`;
    const response = await fetch(url, { redirect: "error", signal: AbortSignal.timeout(FETCH_TIMEOUT_MS) });
    if (!response.ok) throw new Error(`${url} answers ${response.status}`);
    const { issuer, jwks_uri } = discoverySchema.parse(await response.json());
    if (issuer !== this.#issuer) throw new Error(`it calls itself ${issuer}`);
    if (!isSecure(jwks_uri)) throw new Error("its jwks_uri is not https");
    return createRemoteJWKSet(new URL(jwks_uri), { timeoutDuration: FETCH_TIMEOUT_MS });
  }
}

function isSecure(text: string): boolean {
  if (!URL.canParse(text)) return false;
  const { protocol, hostname } = new URL(text);
  return protocol === "https:" || (protocol === "http:" && isLoopback(hostname.replace(/^\[|\]$/g, "")));
}

function refused(why: string): LakegateError {
  return new LakegateError("UNAUTHENTICATED", `the token is not accepted: ${why}`);
}
