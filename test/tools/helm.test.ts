import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { credentials, Metadata } from "@grpc/grpc-js";
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { parseAllDocuments } from "yaml";
import { type Connection, connect, TableFormat } from "../../clients/typescript/index.ts";
import { type Kubernetes, Processes, startKubernetes } from "../support/kubernetes.ts";
import { refusal } from "../support/lake.ts";
import { type Minio, startMinio } from "../support/minio.ts";
import { python } from "../support/python.ts";
import { runProgram } from "../support/servers.ts";
import { projectPath } from "../support/worker.ts";

const CHART = projectPath("deploy/helm");
const NAMESPACE = "lake";
const CORE = `/api/v1/namespaces/${NAMESPACE}`;
const SERVER_NAME = "lakegate.lake.svc";
const LEAST = { warehouse: "s3://lake/tables", auth: { allowUnauthenticated: true } };

let kubernetes: Kubernetes;
let folder: string;
let processes: Processes;

const list = async (group: string, plural: string) =>
  (await kubernetes.get(`/${group}/namespaces/${NAMESPACE}/${plural}`)).items;
const secret = (name: string, stringData: object) =>
  kubernetes.post(`${CORE}/secrets`, { metadata: { name }, stringData });
const helm = (verb: string, release: string, values: object) =>
  kubernetes.helm([verb, release, CHART, `--namespace=${NAMESPACE}`, "--values=-"], JSON.stringify(values));
const selects = (selector: object, labels: object) =>
  Object.entries(selector).every(([key, value]) => labels[key] === value);

/** Stand-ins for the Prometheus Operator's definitions, which accept any content. */
async function defineMonitoringKinds() {
  for (const kind of ["ServiceMonitor", "PrometheusRule"]) {
    const [group, plural] = ["monitoring.coreos.com", `${kind.toLowerCase()}s`];
    const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
    const versions = [{ name: "v1", served: true, storage: true, schema }];
    await kubernetes.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", {
      metadata: { name: `${plural}.${group}` },
      spec: { group, scope: "Namespaced", names: { kind, plural }, versions },
    });
    await vi.waitFor(() => list(`apis/${group}/v1`, plural), { timeout: 60_000 });
  }
}

/** Writes through one client and deletes through another, then gives the rows that are left. */
async function writeAndRead(first: Connection, second: Connection) {
  const [table, schema] = ["shop.orders", "id bigint"];
  await first.tables.createTable({ table, schema, format: TableFormat.DELTA });
  const value = await python.parquetBytes(schema, [[1], [2]]);
  await first.statements.append({ table, rows: { source: { case: "parquet", value } } });
  await second.statements.delete({ table, where: "id = 1" });
  const parts = [];
  for await (const { parquet } of second.tables.scan({ table })) parts.push(parquet);
  return python.parquetRows(parts);
}

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), "lakegate-test-"));
  kubernetes = await startKubernetes();
  processes = new Processes(kubernetes, NAMESPACE, folder);
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
  await kubernetes.post("/api/v1/namespaces", { metadata: { name: NAMESPACE, labels } });
  await kubernetes.post(`${CORE}/serviceaccounts`, { metadata: { name: "default" } });
  await defineMonitoringKinds();
});
afterEach(() => processes.stop());
afterAll(async () => {
  await kubernetes.stop();
  await rm(folder, { recursive: true });
});

describe("a release with everything switched on", () => {
  const token = randomUUID();
  const received: string[] = [];
  /** It stands for the trace collector, and for an issuer that is never needed. */
  const receiver = createServer((incoming, outgoing) => {
    received.push(incoming.url);
    incoming.resume().on("end", () => outgoing.end());
  });
  let minio: Minio;
  let values: object;
  let [certificate, key] = [Buffer.alloc(0), Buffer.alloc(0)];

  beforeAll(async () => {
    minio = await startMinio();
    await once(receiver.listen(0, "127.0.0.1"), "listening");
    const receiverUrl = `http://127.0.0.1:${receiver.address().port}`;
    const request =
      "req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -subj /CN=lakegate -addext";
    runProgram("openssl", [...request.split(" "), `subjectAltName=DNS:${SERVER_NAME}`], { cwd: folder });
    [certificate, key] = await Promise.all(
      ["tls.crt", "tls.key"].map((name) => readFile(join(folder, name))),
    );
    await secret("tls", { "tls.crt": `${certificate}`, "tls.key": `${key}`, "ca.crt": `${certificate}` });
    await secret("auth", {
      "auth.json": JSON.stringify({ tokens: [{ principal: "etl", token, admin: ["*"] }] }),
    });
    await secret("s3", minio.env);
    values = {
      warehouse: `s3://${minio.bucket}/tables`,
      allowLocations: [`s3://${minio.bucket}/legacy`],
      storage: { s3: { endpoint: minio.endpoint, region: "us-east-1", existingSecret: "s3" } },
      auth: { existingSecret: "auth", oidc: { issuer: receiverUrl, audience: "lakegate" } },
      tls: { existingSecret: "tls", requireClientCertificate: true },
      tracing: { otlpEndpoint: receiverUrl },
      image: { pullSecrets: [{ name: "registry" }] },
      coordinator: { maxOpenTables: 2_000_000, podLabels: { team: "data" }, nodeSelector: { disk: "ssd" } },
      rewriter: {
        tolerations: [{ key: "spot", operator: "Exists" }],
        extraEnv: [{ name: "TZ", value: "UTC" }],
      },
      monitoring: {
        serviceMonitor: { enabled: true, labels: { release: "prometheus" } },
        prometheusRule: { enabled: true },
        dashboard: { enabled: true },
      },
      networkPolicy: { enabled: true, scrapers: [{ namespaceSelector: { matchLabels: { team: "ops" } } }] },
    };
    expect(helm("install", "lakegate", values)).toMatchObject({ code: 0, stderr: "" });
  });
  afterAll(async () => {
    receiver.close().closeAllConnections();
    await minio.stop();
    expect(kubernetes.helm(["uninstall", "lakegate", `--namespace=${NAMESPACE}`]).code).toBe(0);
  });

  test("its pods pass the restricted security standard, and hold no secret", async () => {
    const deployments = await list("apis/apps/v1", "deployments");
    expect(deployments).toHaveLength(3);
    for (const { metadata, spec } of deployments) {
      const pod = { metadata: { name: metadata.name }, spec: spec.template.spec };
      const admitted = await kubernetes.post(`${CORE}/pods?dryRun=All`, pod);
      expect(admitted.spec.containers[0].securityContext.readOnlyRootFilesystem).toBe(true);
      const asRoot = { ...pod, spec: { ...pod.spec, securityContext: {} } };
      await expect(kubernetes.post(`${CORE}/pods?dryRun=All`, asRoot)).rejects.toThrow(
        /violates PodSecurity/,
      );
    }
    const { data } = await kubernetes.get(`${CORE}/secrets/lakegate-redis`);
    for (const hidden of [token, minio.env.AWS_SECRET_ACCESS_KEY, atob(data.password)])
      expect(JSON.stringify(deployments)).not.toContain(hidden);
  });

  test("its coordinators do upkeep, unless told not to", async () => {
    const [{ spec }] = await list("apis/apps/v1", "deployments");
    expect(spec.template.spec.containers[0].args).toContain("--upkeep");
    const without = helm("template", "plain", { ...LEAST, coordinator: { upkeep: false } }).stdout;
    expect(without).toContain("--max-open-tables");
    expect(without).not.toContain("--upkeep");
  });

  test("every selector finds its pods, and every port name is one of theirs", async () => {
    const deployments = await list("apis/apps/v1", "deployments");
    const services = await list("api/v1", "services");
    function found(selector: object, portNames: string[] = []) {
      const matches = deployments.filter(({ spec }) => selects(selector, spec.template.metadata.labels));
      expect(matches).toHaveLength(1);
      const { ports } = matches[0].spec.template.spec.containers[0];
      expect(ports.map(({ name }) => name)).toEqual(expect.arrayContaining(portNames));
      return matches[0].metadata.name.replace("lakegate-", "");
    }
    const targets = ({ spec }) =>
      found(
        spec.selector,
        spec.ports.map(({ targetPort }) => targetPort),
      );
    expect(services.map(targets)).toEqual(["coordinator", "coordinator", "redis", "rewriter"]);
    const budgets = await list("apis/policy/v1", "poddisruptionbudgets");
    expect(budgets.map(({ spec }) => found(spec.selector.matchLabels))).toEqual(["coordinator", "rewriter"]);
    const policies = await list("apis/networking.k8s.io/v1", "networkpolicies");
    const guarded = ({ spec }) =>
      found(
        spec.podSelector.matchLabels,
        spec.ingress.flatMap(({ ports }) => ports.map(({ port }) => port)),
      );
    expect(policies.map(guarded)).toEqual(["coordinator", "redis", "rewriter"]);
    const redisPeers = policies[1].spec.ingress[0].from;
    expect(redisPeers.map(({ podSelector }) => found(podSelector.matchLabels))).toEqual([
      "coordinator",
      "rewriter",
    ]);
    const [autoscaler] = await list("apis/autoscaling/v2", "horizontalpodautoscalers");
    expect(autoscaler.spec.scaleTargetRef.name).toBe(deployments[2].metadata.name);
  });

  test("its rules are valid, and watch the jobs that its monitors make", async () => {
    const services = await list("api/v1", "services");
    const monitors = await list("apis/monitoring.coreos.com/v1", "servicemonitors");
    expect(monitors.map(({ spec }) => spec.endpoints[0].scheme)).toEqual(["https", undefined]);
    expect(monitors[0].metadata.labels.release).toBe("prometheus");
    const jobs = services
      .filter(({ metadata }) =>
        monitors.some(({ spec }) => selects(spec.selector.matchLabels, metadata.labels)),
      )
      .map(({ metadata }) => `{namespace="lake",job="${metadata.name}"`);
    const [{ spec }] = await list("apis/monitoring.coreos.com/v1", "prometheusrules");
    const expressions = spec.groups.flatMap(({ rules }) => rules.map(({ expr }) => expr)).join("\n");
    expect(new Set(expressions.match(/\{[^}]*?job="[^"]*"/g))).toEqual(new Set(jobs));
    await writeFile(join(folder, "rules.json"), JSON.stringify(spec));
    expect(runProgram("promtool", ["check", "rules", join(folder, "rules.json")]).code).toBe(0);

    const { data } = await kubernetes.get(`${CORE}/configmaps/lakegate-dashboard`);
    expect(data["lakegate.json"]).toBe(await readFile(join(CHART, "files/dashboard.json"), "utf8"));
  });

  test("an upgrade keeps Redis's password and leaves the rewriters' count to the autoscaler", async () => {
    const before = await kubernetes.get(`${CORE}/secrets/lakegate-redis`);
    const upgrade = helm("upgrade", "lakegate", { ...values, logLevel: "debug" });
    expect(upgrade).toMatchObject({ code: 0, stderr: "" });
    expect((await kubernetes.get(`${CORE}/secrets/lakegate-redis`)).data).toEqual(before.data);
    const manifest = kubernetes.helm(["get", "manifest", "lakegate", `--namespace=${NAMESPACE}`]).stdout;
    const deployments = parseAllDocuments(manifest)
      .map((document) => document.toJS())
      .filter((object) => object?.kind === "Deployment");
    expect(deployments.map(({ spec }) => spec.replicas)).toEqual([2, 1, undefined]);
  });

  test("its arguments and variables start a working cluster", async () => {
    const redis = await processes.start("lakegate-redis");
    const stranger = runProgram("redis-cli", ["-h", "127.0.0.1", "-p", `${redis.ports.redis}`, "ping"]);
    expect(stranger.stdout).toContain("NOAUTH");
    const rewriter = await processes.start("lakegate-rewriter");
    const coordinators = [
      await processes.start("lakegate-coordinator"),
      await processes.start("lakegate-coordinator"),
    ];
    const tls = credentials.createSsl(certificate, key, certificate);
    const bearer = credentials.createFromMetadataGenerator((_, done) => {
      done(null, Metadata.fromHttp2Headers({ authorization: `Bearer ${token}` }));
    });
    const open = (address: string, channel = tls.compose(bearer)) =>
      connect(address, {
        credentials: channel,
        channelOptions: { "grpc.ssl_target_name_override": SERVER_NAME },
      });
    const service = await processes.resolve("lakegate:50051");
    const clients = [open(service), open(`127.0.0.1:${coordinators[1].ports.grpc}`), open(service, tls)];

    expect(await writeAndRead(clients[0], clients[1])).toEqual([[2]]);
    expect((await refusal(clients[2].tables.listTables({}))).reason).toBe("UNAUTHENTICATED");
    const metrics = await (await fetch(`http://127.0.0.1:${rewriter.ports.http}/metrics`)).text();
    expect(metrics).toContain("\nlakegate_redis_up 1");
    for (const client of clients) client.close();
    for (const pod of [...coordinators, rewriter]) {
      expect([await pod.probe("startupProbe"), await pod.probe("livenessProbe")]).toEqual([true, true]);
      expect(await pod.stop("SIGTERM"), pod.output()).toBe(0);
    }
    expect(received).toContain("/v1/traces");
  });
});

test("a release on a shared volume works with an outside Redis", async () => {
  expect(helm("install", "other", LEAST)).toMatchObject({ code: 0, stderr: "" });
  await processes.start("other-lakegate-redis");
  const installed = helm("install", "disk", {
    ...LEAST,
    warehouse: "/data/warehouse",
    storage: { existingClaim: "tables" },
    redis: { url: "redis://other-lakegate-redis:6379", existingSecret: "other-lakegate-redis" },
    rewriter: { replicas: 3, autoscaling: { enabled: false } },
  });
  expect(installed).toMatchObject({ code: 0, stdout: expect.stringContaining("Authentication is off") });
  const own = (await list("apis/apps/v1", "deployments")).filter(({ metadata }) =>
    /^disk/.test(metadata.name),
  );
  expect(own.map(({ spec }) => spec.replicas)).toEqual([2, 3]);

  await processes.start("disk-lakegate-rewriter");
  const { ports } = await processes.start("disk-lakegate-coordinator");
  const client = connect(await processes.resolve("disk-lakegate:50051"));
  expect(await writeAndRead(client, client)).toEqual([[2]]);
  const { table } = await client.tables.getTable({ table: "shop.orders" });
  client.close();
  const metrics = await (await fetch(`http://127.0.0.1:${ports.http}/metrics`)).text();
  expect(metrics, "the rewriter did the row work").toContain("\nlakegate_task_fallbacks_total 0\n");
  expect(existsSync(join(folder, "tables/warehouse/_lakegate"))).toBe(true);
  expect(await python.deltaRows(table.location)).toEqual([[2]]);
});

test("the longest release name, IPv6, Sentinel with TLS and ids left to the cluster install", async () => {
  const installed = helm("install", "a".repeat(53), {
    ...LEAST,
    listenHost: "[::]",
    podSecurityContext: { runAsUser: null, runAsGroup: null, fsGroup: null },
    redis: {
      url: "rediss+sentinel://a:1,b:1/main",
      existingSecret: "r",
      sentinelPasswordKey: "s",
      caSecret: "ca",
    },
  });
  expect(installed).toMatchObject({ code: 0, stderr: "" });
  const [{ spec }] = await list("apis/apps/v1", "deployments");
  const { securityContext, containers } = spec.template.spec;
  expect(securityContext).toEqual({ runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } });
  const flags = [
    "--listen=[::]:50051",
    "--advertise=[$(POD_IP)]:50051",
    "--redis-ca=/etc/lakegate/redis/ca.crt",
  ];
  expect(containers[0].args).toEqual(expect.arrayContaining(flags));
  expect(containers[0].env.at(-1).name).toBe("LAKEGATE_REDIS_SENTINEL_PASSWORD");
});

test("every store's settings and workload identities reach both kinds of pod", async () => {
  const installed = helm("install", "stores", {
    ...LEAST,
    warehouse: "az://lake/tables",
    catalogs: { glue: "glue://eu-west-1", rest: "rest+https://c.example/api?warehouse=w&scope=all" },
    catalogSecret: "catalogs",
    allowLocations: ["s3://a/t", "gs://b/t", "hdfs://prod/t", "abfss://c@acme.dfs.core.windows.net/t"],
    storage: {
      s3: { encryption: "aws:kms:dsse", kmsKeyId: "alias/lake" },
      azure: { accountName: "007", clientId: "client", existingSecret: "az", key: "AZURE_STORAGE_SAS_TOKEN" },
      gcs: { serviceAccount: "lake@project.iam.gserviceaccount.com", existingSecret: "gcs" },
      hdfs: { urls: ["http://nn1:9870", "http://nn2:9870"], tokenSecret: "hdfs" },
    },
    serviceAccount: { annotations: { "eks.amazonaws.com/role-arn": "role" } },
    redis: { url: "redis+sentinel://a/main", sentinelUsername: "watcher" },
  });
  expect(installed).toMatchObject({ code: 0, stderr: "" });
  const deployments = (await list("apis/apps/v1", "deployments")).filter(({ metadata }) =>
    metadata.name.startsWith("stores-"),
  );
  expect(deployments).toHaveLength(2);
  for (const { metadata, spec } of deployments.map((each) => each.spec.template)) {
    expect(metadata.labels["azure.workload.identity/use"]).toBe("true");
    expect(
      (await kubernetes.get(`${CORE}/serviceaccounts/${spec.serviceAccountName}`)).metadata.annotations,
    ).toMatchObject({
      "azure.workload.identity/client-id": "client",
      "iam.gke.io/gcp-service-account": "lake@project.iam.gserviceaccount.com",
      "eks.amazonaws.com/role-arn": "role",
    });
    const [{ args, env, envFrom, volumeMounts }] = spec.containers;
    expect([args.filter((each) => each.startsWith("--catalog")), envFrom]).toEqual([
      ["--catalog=glue=glue://eu-west-1", "--catalog=rest=rest+https://c.example/api?warehouse=w&scope=all"],
      [{ secretRef: { name: "catalogs" } }],
    ]);
    const variables = Object.fromEntries(
      env.map(({ name, value, valueFrom }) => [name, value ?? valueFrom.secretKeyRef]),
    );
    expect(variables).toMatchObject({
      AWS_SERVER_SIDE_ENCRYPTION: "aws:kms:dsse",
      AWS_SSE_KMS_KEY_ID: "alias/lake",
      AZURE_STORAGE_ACCOUNT_NAME: "007",
      AZURE_STORAGE_SAS_TOKEN: { name: "az", key: "AZURE_STORAGE_SAS_TOKEN" },
      HADOOP_USER_NAME: "lakegate",
      LAKEGATE_WEBHDFS_URLS: "http://nn1:9870,http://nn2:9870",
      LAKEGATE_REDIS_SENTINEL_USERNAME: "watcher",
    });
    const files = spec.volumes
      .filter((volume) => volume.secret)
      .map(({ name, secret }) => [
        secret.secretName,
        `${volumeMounts.find((mount) => mount.name === name).mountPath}/${secret.items[0].path}`,
      ]);
    expect(Object.fromEntries(files)).toEqual({
      gcs: variables.GOOGLE_APPLICATION_CREDENTIALS,
      hdfs: variables.LAKEGATE_WEBHDFS_TOKEN_FILE,
    });
  }
});

test.each([
  [{ warehouse: "" }, /set warehouse/],
  [{ warehouse: "ftp://lake" }, /warehouse.*does not match/],
  [{ warehouse: "az://lake/t?sv=1&sig=a" }, /holds a key or a token/],
  [{ storage: { s3: { encryption: "AES256", kmsKeyId: "a" } } }, /does not go with/],
  [{ storage: { azure: { clientId: "a" } }, serviceAccount: { create: false } }, /needs a service account/],
  [{ warehouse: "/data/lake" }, /on no volume that the pods share/],
  [{ allowLocations: ["/data2"], storage: { existingClaim: "tables" } }, /\/data2 is on no volume/],
  [{ auth: {} }, /or else auth.allowUnauthenticated/],
  [{ auth: { oidc: { audience: "lakegate" } } }, /set both auth.oidc/],
  [{ tls: { requireClientCertificate: true } }, /needs tls.existingSecret/],
  [{ redis: { url: "redis://:hunter2@redis" } }, /holds a password/],
  [{ service: { grpcPort: 70_000 } }, /grpcPort.*maximum/],
  [{ coordinator: { replica: 3 } }, /additional properties 'replica'/],
  [{ rewriter: { autoscaling: { minReplicas: 11 } } }, /above maxReplicas/],
])("the values %j are refused", (values, cause) => {
  expect(helm("template", "bad", { ...LEAST, ...values })).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(cause),
  });
});

test("the chart has the package's version", async () => {
  const { version } = JSON.parse(await readFile(projectPath("package.json"), "utf8"));
  expect(kubernetes.helm(["show", "chart", CHART]).stdout).toContain(`appVersion: ${version}\n`);
});
