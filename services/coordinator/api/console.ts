import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import type { FastifyPluginAsync } from "fastify";
import { sha256 } from "../../../lib/sha256.ts";

/** By route: the file that the build makes, and its type. Nothing else is served, so no path comes from a caller. */
const FILES = {
  "/": ["index.html", "text/html"],
  "/console/main.js": ["main.js", "text/javascript"],
  "/console/style.css": ["style.css", "text/css"],
  "/console/icon.svg": ["icon.svg", "image/svg+xml"],
  "/console/licenses.txt": ["licenses.txt", "text/plain"],
} as const;

const POLICY = [
  "default-src 'none'",
  ...["script", "style", "img", "connect"].map((kind) => `${kind}-src 'self'`),
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  // The browser itself then refuses to turn any string into markup or code.
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join("; ");

const HEADERS = {
  "content-security-policy": POLICY,
  "x-content-type-options": "nosniff",
  "referrer-policy": "same-origin",
  "cache-control": "no-cache",
  vary: "accept-encoding",
};

/** The console's own files. They hold nothing of any table, so they need no credentials. */
export const consoleFiles: FastifyPluginAsync = async (app) => {
  for (const [route, [name, type]] of Object.entries(FILES)) {
    let loaded: Awaited<ReturnType<typeof load>> | undefined;
    app.get(route, async ({ headers }, reply) => {
      loaded ??= await load(name);
      reply.headers({ ...HEADERS, etag: loaded.tag }).type(`${type}; charset=utf-8`);
      if (headers["if-none-match"] === loaded.tag) return reply.code(304).send();
      const takesGzip = /\bgzip(,|$)/.test(headers["accept-encoding"] ?? "");
      return takesGzip
        ? reply.header("content-encoding", "gzip").send(loaded.zipped)
        : reply.send(loaded.text);
    });
  }
};

async function load(name: string): Promise<{ text: string; zipped: Buffer; tag: string }> {
  const root = dirname(createRequire(import.meta.url).resolve("lakegate/package.json"));
  const text = await readFile(join(root, "dist", "console", name), "utf8");
  return { text, zipped: await promisify(gzip)(text), tag: `W/"${sha256(text)}"` };
}
