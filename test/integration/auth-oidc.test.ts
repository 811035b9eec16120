import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from "jose";
import { expect, onTestFinished, test } from "vitest";
import { TableService } from "../../clients/typescript/index.ts";
import { systemEnvironment } from "../../lib/environment.ts";
import { bearer, reasonOf } from "../support/headers.ts";
import { Lake } from "../support/lake.ts";
import { temporaryFolder } from "../support/processes.ts";

const ADMITTED = "TABLE_NOT_FOUND";

/** An identity provider on loopback, and a coordinator that trusts it. */
async function start() {
  const { publicKey, privateKey } = await generateKeyPair("RS256");
  const keys = [{ ...(await exportJWK(publicKey)), kid: "first" }];
  const state = { isDown: false, skippedMs: 0 };
  const provider = createServer((request, response) => {
    const isDiscovery = request.url === "/realm/.well-known/openid-configuration";
    response.statusCode = state.isDown ? 503 : 200;
    response.end(JSON.stringify(isDiscovery ? { issuer, jwks_uri: `${issuer}/keys` } : { keys }));
  }).listen(0, "127.0.0.1");
  await once(provider, "listening");
  const issuer = `http://127.0.0.1:${provider.address().port}/realm`;

  const authFile = join(await temporaryFolder(), "auth.json");
  const oidc = [
    { subject: "job-7", read: ["shop.*"] },
    { group: "analysts", read: ["sales.*"] },
  ];
  await writeFile(authFile, JSON.stringify({ oidc }));
  const lake = await Lake.start(
    { authFile, oidcIssuer: issuer, oidcAudience: "lakegate" },
    { environment: { ...systemEnvironment, now: () => Date.now() + state.skippedMs } },
  );
  onTestFinished(async () => {
    await lake.stop();
    provider.close().closeAllConnections();
  });
  const claims = { iss: issuer, aud: "lakegate", sub: "job-7", exp: Math.floor(Date.now() / 1000) + 600 };
  return {
    state,
    claims,
    sign: (more = {}, key: CryptoKey | Uint8Array = privateKey, header = {}) =>
      new SignJWT({ ...claims, ...more })
        .setProtectedHeader({ alg: "RS256", kid: "first", ...header })
        .sign(key),
    read: (token: string, table = "shop.orders") =>
      reasonOf(lake.server, TableService.method.getTable, { table }, bearer(token)),
  };
}

test("a JWT has the rights of its subject, of its groups and of its own claim", async () => {
  const { sign, read } = await start();
  const readable = async (claims: object) => {
    const [token, found] = [await sign(claims), []];
    for (const table of ["shop.t", "sales.t", "logs.t"]) {
      const reason = await read(token, table);
      if (reason === ADMITTED) found.push(table);
      else expect(reason).toBe("PERMISSION_DENIED");
    }
    return found;
  };
  expect(await readable({})).toEqual(["shop.t"]);
  expect(await readable({ groups: ["analysts"] })).toEqual(["shop.t", "sales.t"]);
  expect(await readable({ sub: "analysts", groups: ["job-7"] })).toEqual([]);
  expect(await readable({ sub: "job-8", lakegate: { read: ["logs.*"] } })).toEqual(["logs.t"]);
});

test("a JWT that is not the issuer's, not for Lakegate or not in date is refused", async () => {
  const { sign, read, claims } = await start();
  const { privateKey: otherKey } = await generateKeyPair("RS256");
  const tokens = {
    "another key": await sign({}, otherKey),
    "an unknown key id": await sign({}, otherKey, { kid: "second" }),
    "a shared secret": await sign({}, new Uint8Array(32), { alg: "HS256" }),
    "no signature": new UnsecuredJWT(claims).encode(),
    "another issuer": await sign({ iss: `${claims.iss}2` }),
    "another audience": await sign({ aud: "billing" }),
    expired: await sign({ exp: claims.exp - 1_200 }),
    "no expiry": await sign({ exp: undefined }),
    "not yet valid": await sign({ nbf: claims.exp }),
    "no subject": await sign({ sub: undefined }),
    "malformed rights": await sign({ lakegate: { read: "*" } }),
    "no JWT": "a.b.c",
  };
  for (const [fault, token] of Object.entries(tokens))
    expect(await read(token), fault).toBe("UNAUTHENTICATED");
});

test("a token that was accepted is refused once it expires", async () => {
  const { sign, read, state } = await start();
  const token = await sign();
  expect(await read(token)).toBe(ADMITTED);
  state.skippedMs = 700_000;
  expect(await read(token)).toBe("UNAUTHENTICATED");
});

test("a provider that is down is a passing fault, and lets nobody in", async () => {
  const { sign, read, state } = await start();
  state.isDown = true;
  expect(await read(await sign())).toBe("IDENTITY_PROVIDER_UNAVAILABLE");
  Object.assign(state, { isDown: false, skippedMs: 2_000 });
  expect(await read(await sign())).toBe(ADMITTED);
});
