import { spawn } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { runProgram } from "./programs.ts";
import { answers, freePorts, whenReady } from "./servers.ts";
import { projectPath } from "./worker.ts";

/** A standalone cluster on loopback. Its two workers have an address each, since Spark speculates only on another host. */
export async function startSparkCluster() {
  const python = projectPath(".tools/spark/bin/python");
  const home = (await runProgram(python, ["-c", "import pyspark; print(pyspark.__path__[0])"])).trim();
  const folder = await mkdtemp(join(tmpdir(), "lakegate-spark-cluster-"));
  const [port, ...pages] = await freePorts(4);
  const start = (role: string, host: string, page: number, args: string[]) => {
    const options = ["-Dspark.master.rest.enabled=false", "-XX:TieredStopAtLevel=1", "-cp", `${home}/jars/*`];
    const env = {
      ...process.env,
      SPARK_HOME: home,
      SPARK_SCALA_VERSION: "2.13",
      SPARK_LOCAL_IP: host,
      PYSPARK_PYTHON: python,
    };
    const child = spawn(
      "java",
      [...options, `org.apache.spark.deploy.${role}`, "--host", host, "--webui-port", String(page), ...args],
      { env },
    );
    return whenReady(child, () => answers(`http://${host}:${page}/json/`));
  };
  const url = `spark://127.0.0.1:${port}`;
  const master = await start("master.Master", "127.0.0.1", pages[0], ["--port", String(port)]);
  const workers = await Promise.all(
    [1, 2].map((n) =>
      start("worker.Worker", `127.0.0.${n}`, pages[n], [
        "--cores",
        "1",
        "--memory",
        "1g",
        "--work-dir",
        join(folder, String(n)),
        url,
      ]),
    ),
  );
  return {
    url,
    async stop() {
      await Promise.all([master, ...workers].map((each) => each.stop("SIGTERM")));
      await rm(folder, { recursive: true, force: true });
    },
  };
}
