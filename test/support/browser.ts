import { chromium, type Locator, type Page } from "playwright-core";
import { afterAll, expect, onTestFinished } from "vitest";
import { deferred } from "../../lib/deferred.ts";
import { projectPath } from "./worker.ts";

const PATIENCE_MS = 30_000;

/** The Chromium that scripts/install-browser.sh has found, until the file's tests end. */
export async function startBrowser() {
  const browser = await chromium.launch({
    executablePath: process.env.LAKEGATE_TEST_BROWSER || projectPath(".tools/browser/chromium"),
  });
  afterAll(() => browser.close());

  /** A new tab with no token. The test fails if its page throws, breaks the policy, or asks for another origin. */
  return async function open(url: string, options = {}): Promise<Page> {
    const page = await browser.newPage({ locale: "en-GB", ...options });
    const faults: string[] = [];
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("pageerror", (error) => faults.push(error.message));
    page.on(
      "console",
      (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()),
    );
    page.on(
      "request",
      (request) => new URL(request.url()).origin !== new URL(url).origin && faults.push(request.url()),
    );
    onTestFinished(async () => {
      await page.context().close();
      expect(faults).toEqual([]);
    });
    await page.goto(url);
    return page;
  };
}

/** `expect.poll` gives up after a second, which a busy machine outlasts. */
export function eventually<Value>(read: () => Value) {
  return expect.poll(read, { timeout: PATIENCE_MS });
}

/** Keeps the page's calls of an RPC from the server until `release`. `calls` has their bodies. */
export async function hold(page: Page, rpc: string) {
  const released = deferred();
  const calls: unknown[] = [];
  await page.route(`**/${rpc}`, async (route) => {
    calls.push(route.request().postDataJSON());
    await released.promise;
    await route.continue();
  });
  return { calls, release: released.resolve };
}

/** Polls the text of an element, with each run of white space as one space. */
export function textOf(locator: Locator) {
  return eventually(async () => (await locator.innerText()).replaceAll(/\s+/g, " ").trim());
}

/** Polls the cells of the rows below a heading. */
export function rowsOf(locator: Locator) {
  const read = (rows: HTMLTableRowElement[]) =>
    rows.map((row) => [...row.cells].map((cell) => cell.textContent.trim()));
  return eventually(() => locator.locator("tbody tr").evaluateAll(read));
}
