import { spawn } from "node:child_process";
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { get as getPlain } from "node:http";
import { get as getSecure, request } from "node:https";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { spawnCli } from "./cli.ts";
import {
  answers,
  freePorts,
  runProgram,
  type Server,
  serverProgram,
  startServer,
  whenReady,
} from "./servers.ts";

/**
 * A real kube-apiserver with etcd on loopback. It validates, defaults, admits and stores objects. There is no
 * controller and no kubelet, so nothing comes of them.
 */
export async function startKubernetes() {
  const folder = await mkdtemp(join(tmpdir(), "lakegate-kubernetes-"));
  const path = (name: string) => join(folder, name);
  const [port, clientPort, peerPort] = await freePorts(3);
  const [server, etcd, peer] = [
    `https://127.0.0.1:${port}`,
    `http://127.0.0.1:${clientPort}`,
    `http://127.0.0.1:${peerPort}`,
  ];
  const token = randomUUID();
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  await writeFile(path("accounts.key"), privateKey.export({ type: "sec1", format: "pem" }));
  await writeFile(path("tokens.csv"), `${token},admin,admin,system:masters\n`);
  const kubeconfig = {
    clusters: [{ name: "test", cluster: { server, "certificate-authority": path("apiserver.crt") } }],
    users: [{ name: "test", user: { token } }],
    contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
    "current-context": "test",
  };
  await writeFile(path("kubeconfig"), JSON.stringify(kubeconfig), { mode: 0o600 });

  async function call(method: string, route: string, body?: object): Promise<string> {
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    const ca = await readFile(path("apiserver.crt"));
    const sent = request(server + route, { method, headers, ca, agent: false }).end(JSON.stringify(body));
    const [reply] = await once(sent, "response");
    const content = await text(reply);
    if (reply.statusCode >= 300) throw new Error(`${method} ${route}: ${reply.statusCode} ${content}`);
    return content;
  }

  const running: Server[] = [];
  async function stop(): Promise<void> {
    for (const each of running.reverse()) await each.stop();
    await rm(folder, { recursive: true, force: true });
  }
  try {
    const etcdFlags = [
      `--data-dir=${path("etcd")}`,
      `--listen-client-urls=${etcd}`,
      `--advertise-client-urls=${etcd}`,
      `--listen-peer-urls=${peer}`,
      `--initial-advertise-peer-urls=${peer}`,
      `--initial-cluster=default=${peer}`,
    ];
    running.push(await startServer("etcd", etcdFlags, () => answers(`${etcd}/health`)));
    const flags = [
      `--etcd-servers=${etcd}`,
      `--secure-port=${port}`,
      "--bind-address=127.0.0.1",
      "--advertise-address=127.0.0.1",
      "--endpoint-reconciler-type=none",
      "--service-cluster-ip-range=10.0.0.0/24",
      "--authorization-mode=RBAC",
      `--cert-dir=${folder}`,
      `--token-auth-file=${path("tokens.csv")}`,
      `--service-account-issuer=${server}`,
      `--service-account-key-file=${path("accounts.key")}`,
      `--service-account-signing-key-file=${path("accounts.key")}`,
    ];
    running.push(
      await startServer("kube-apiserver", flags, async () => (await call("GET", "/readyz")) === "ok"),
    );
  } catch (error) {
    await stop();
    throw error;
  }

  return {
    get: async (route: string) => JSON.parse(await call("GET", route)),
    post: async (route: string, body: object) => JSON.parse(await call("POST", route, body)),
    /** Helm against this server, with none of the user's own settings. */
    helm: (args: readonly string[], input?: string) =>
      runProgram("helm", args, { input, env: { HOME: folder, KUBECONFIG: path("kubeconfig") } }),
    stop,
  };
}

export type Kubernetes = Awaited<ReturnType<typeof startKubernetes>>;

export interface Pod extends Server {
  /** The loopback port that stands for each of the container's named ports. */
  readonly ports: Record<string, number>;
  /** Whether a probe of the container passes now. */
  probe(name: "startupProbe" | "livenessProbe" | "readinessProbe"): Promise<boolean>;
}

/**
 * Does a kubelet's part for the Deployments of one namespace, with a process in place of each container. Only
 * addresses and mount paths differ from what the server stores: they become loopback ports and folders.
 */
export class Processes {
  readonly #kubernetes: Kubernetes;
  readonly #namespace: string;
  readonly #folder: string;
  readonly #pods: { labels: object; pod: Pod }[] = [];

  constructor(kubernetes: Kubernetes, namespace: string, folder: string) {
    this.#kubernetes = kubernetes;
    this.#namespace = namespace;
    this.#folder = folder;
  }

  async start(deployment: string): Promise<Pod> {
    const route = `/apis/apps/v1/namespaces/${this.#namespace}/deployments/${deployment}`;
    const { metadata, spec } = (await this.#kubernetes.get(route)).spec.template;
    const [container] = spec.containers;
    const free = await freePorts(container.ports.length);
    const ports = Object.fromEntries(container.ports.map(({ name }, index) => [name, free[index]]));
    const env = await this.#variables(container.env);
    const mounts = await this.#mounts(container.volumeMounts, spec.volumes);
    const services = await this.#services();
    const args = container.args.map((given: string) => {
      let arg = given.replaceAll("0.0.0.0", "127.0.0.1");
      for (const [address, local] of services) arg = arg.replace(`//${address}`, `//${local}`);
      for (const [path, local] of mounts) arg = arg.replace(new RegExp(`=${path}(?=/|$)`), `=${local}`);
      arg = arg.replace(/\$\((\w+)\)/g, (reference, name) => env[name] ?? reference);
      for (const { name, containerPort } of container.ports)
        arg = arg.replace(new RegExp(`(?<=^|127.0.0.1:)${containerPort}$`), ports[name]);
      return arg;
    });
    const child = container.command
      ? spawn(serverProgram(container.command[0]), args, { env, cwd: this.#folder })
      : spawnCli(args, { env: { ...env, AWS_EC2_METADATA_DISABLED: "true" } });
    const probe = (name: string) => passes(container[name], ports);
    const pod = { ...(await whenReady(child, () => probe("readinessProbe"))), ports, probe };
    this.#pods.push({ labels: metadata.labels, pod });
    return pod;
  }

  async stop(): Promise<void> {
    for (const { pod } of this.#pods.splice(0).reverse()) await pod.stop();
  }

  /** `NAME:PORT` of each Service, and the loopback address of a pod that it selects. */
  async #services(): Promise<Map<string, string>> {
    const { items } = await this.#kubernetes.get(`/api/v1/namespaces/${this.#namespace}/services`);
    const addresses = new Map<string, string>();
    for (const { metadata, spec } of items) {
      const selects = ({ labels }) =>
        Object.entries(spec.selector).every(([key, value]) => labels[key] === value);
      const pod = this.#pods.find(selects)?.pod;
      for (const { port, targetPort } of pod ? spec.ports : [])
        addresses.set(`${metadata.name}:${port}`, `127.0.0.1:${pod?.ports[targetPort]}`);
    }
    return addresses;
  }

  /** Where a connection to a Service's `NAME:PORT` arrives. */
  async resolve(address: string): Promise<string | undefined> {
    return (await this.#services()).get(address);
  }

  async #secret(name: string): Promise<Record<string, Buffer>> {
    const { data } = await this.#kubernetes.get(`/api/v1/namespaces/${this.#namespace}/secrets/${name}`);
    return Object.fromEntries(
      Object.entries(data).map(([key, value]) => [key, Buffer.from(value, "base64")]),
    );
  }

  async #variables(declared = []): Promise<Record<string, string>> {
    const env = {};
    for (const { name, value, valueFrom: { fieldRef, secretKeyRef } = {} } of declared) {
      if (secretKeyRef) env[name] = (await this.#secret(secretKeyRef.name))[secretKeyRef.key].toString();
      else env[name] = fieldRef?.fieldPath === "status.podIP" ? "127.0.0.1" : value;
    }
    return env;
  }

  async #mounts(mounts = [], volumes = []): Promise<Map<string, string>> {
    const folders = new Map<string, string>();
    // The scratch volume comes first, so that no local folder is taken for a path under it.
    for (const { name, mountPath } of mounts) {
      const { secret, persistentVolumeClaim } = volumes.find((volume) => volume.name === name);
      const folder = join(this.#folder, persistentVolumeClaim?.claimName ?? randomUUID());
      await mkdir(folder, { recursive: true });
      for (const [key, content] of Object.entries(secret ? await this.#secret(secret.secretName) : {}))
        await writeFile(join(folder, key), content);
      folders.set(mountPath, folder);
    }
    return folders;
  }
}

async function passes({ httpGet, tcpSocket }, ports: Record<string, number>): Promise<boolean> {
  if (tcpSocket) {
    const socket = connect(ports[tcpSocket.port], "127.0.0.1");
    await once(socket, "connect").finally(() => socket.destroy());
    return true;
  }
  // Like a kubelet, it brings no certificate and checks none.
  const options = {
    host: "127.0.0.1",
    port: ports[httpGet.port],
    path: httpGet.path,
    rejectUnauthorized: false,
  };
  const [reply] = await once((httpGet.scheme === "HTTPS" ? getSecure : getPlain)(options), "response");
  await text(reply);
  return reply.statusCode === 200;
}
