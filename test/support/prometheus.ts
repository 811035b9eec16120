import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { answers, freePorts, startServer } from "./servers.ts";

export interface Sample {
  readonly labels: Record<string, string>;
  readonly value: number;
}

/** A real Prometheus on loopback. `configuration` is its configuration file, as an object. */
export async function startPrometheus(configuration: object) {
  const folder = await mkdtemp(join(tmpdir(), "lakegate-prometheus-"));
  await writeFile(join(folder, "prometheus.json"), JSON.stringify(configuration));
  const address = `127.0.0.1:${(await freePorts(1))[0]}`;
  const flags = [
    `--config.file=${join(folder, "prometheus.json")}`,
    `--storage.tsdb.path=${join(folder, "data")}`,
    `--web.listen-address=${address}`,
  ];
  const server = await startServer("prometheus", flags, () => answers(`http://${address}/-/ready`));

  async function api(route: string, parameters: Record<string, string> = {}) {
    const reply = await fetch(`http://${address}/api/v1/${route}?${new URLSearchParams(parameters)}`);
    const { status, data, error } = await reply.json();
    if (status !== "success") throw new Error(`${route} ${JSON.stringify(parameters)}: ${error}`);
    return data;
  }
  return {
    api,
    async query(query: string): Promise<Sample[]> {
      const { result } = await api("query", { query });
      return result.map(({ metric, value }) => ({ labels: metric, value: Number(value[1]) }));
    },
    async stop(): Promise<void> {
      await server.stop();
      await rm(folder, { recursive: true, force: true });
    },
  };
}
