import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { get } from "node:https";
import { join } from "node:path";
import { credentials } from "@grpc/grpc-js";
import { expect, onTestFinished, test } from "vitest";
import { type EmbeddedOptions, startEmbedded } from "../../cli/embedded.ts";
import { type Certificate, certificateAuthority } from "../support/certificates.ts";
import { bearer, clientOf } from "../support/headers.ts";
import { refusal } from "../support/lake.ts";
import { temporaryFolder } from "../support/processes.ts";

const TOKEN = "the-token-of-the-operator";

async function setUp() {
  const folder = await temporaryFolder();
  const authority = await certificateAuthority(folder);
  const own = await authority.issue("coordinator", "DNS:localhost,IP:127.0.0.1");
  const start = async (options: Partial<EmbeddedOptions> = {}) => {
    const warehouse = join(folder, "warehouse");
    const server = await startEmbedded({ warehouse, tlsCert: own.certFile, tlsKey: own.keyFile, ...options });
    onTestFinished(() => server.close());
    return {
      server,
      tables: (certificate?: Certificate, headers = {}) =>
        clientOf(server, headers, credentials.createSsl(authority.cert, certificate?.key, certificate?.cert))
          .tables,
      async httpStatus(path: string, certificate?: Certificate) {
        const tls = { ca: authority.cert, cert: certificate?.cert, key: certificate?.key, agent: false };
        const [response] = await once(get(`https://${server.httpAddress}${path}`, tls), "response");
        return response.resume().statusCode;
      },
    };
  };
  return { folder, authority, own, start };
}

test("with a certificate, both ports speak TLS and nothing else", async () => {
  const { server, tables, httpStatus } = await (await setUp()).start();
  expect((await tables().listTables({})).tables).toEqual([]);
  expect(await httpStatus("/readyz")).toBe(200);
  expect((await refusal(clientOf(server).tables.listTables({}))).code).toBe("UNAVAILABLE");
  await expect(fetch(`http://${server.httpAddress}/readyz`)).rejects.toThrow();
});

test("with a client CA, a caller needs a certificate of its signing, and a probe does not", async () => {
  const { folder, authority, start } = await setUp();
  const { tables, httpStatus } = await start({ tlsClientCa: authority.certFile });
  const stranger = await (await certificateAuthority(folder, "other-authority")).issue("stranger");
  for (const certificate of [undefined, stranger]) {
    expect((await refusal(tables(certificate).listTables({}))).code).toBe("UNAVAILABLE");
    expect(await httpStatus("/iceberg/v1/namespaces", certificate)).toBe(401);
  }
  const etl = await authority.issue("etl");
  expect(await httpStatus("/iceberg/v1/namespaces", etl)).toBe(200);
  await tables(etl).createTable({ table: "shop.orders", schema: "id bigint" });
  for (const path of ["/healthz", "/readyz", "/metrics"]) expect(await httpStatus(path)).toBe(200);
});

test("the auth file gives certificates their rights, and a token goes before a certificate", async () => {
  const { folder, authority, start } = await setUp();
  const authFile = join(folder, "auth.json");
  const tokens = [{ principal: "operator", token: TOKEN, admin: ["*"] }];
  await writeFile(authFile, JSON.stringify({ tokens, certificates: [{ name: "etl", read: ["shop.*"] }] }));
  const { tables } = await start({ tlsClientCa: authority.certFile, authFile });
  const [etl, unlisted] = [await authority.issue("etl"), await authority.issue("unlisted")];
  const request = { table: "shop.orders", schema: "id bigint" };

  expect((await refusal(tables(etl).createTable(request))).message).toContain("etl has no admin right");
  await tables(unlisted, bearer(TOKEN)).createTable(request);
  expect((await tables(etl).getTable(request)).table.name).toBe("shop.orders");
  expect((await refusal(tables(unlisted).getTable(request))).reason).toBe("UNAUTHENTICATED");
  expect((await refusal(tables(etl, bearer("mistyped")).getTable(request))).reason).toBe("UNAUTHENTICATED");
});

test("files that cannot be used are named before anything is served", async () => {
  const { authority, own, start } = await setUp();
  await expect(start({ tlsKey: undefined })).rejects.toThrow("needs both --tls-cert and --tls-key");
  await expect(start({ tlsKey: authority.keyFile })).rejects.toThrow(/--tls-key .* mismatch/);
  await expect(start({ tlsClientCa: own.keyFile })).rejects.toThrow(/--tls-client-ca .* cannot be used/);
  await expect(start({ tlsCa: `${own.certFile}.missing` })).rejects.toThrow(/--tls-ca .*ENOENT/);
});
