// What the browser tests share. tests/e2e/browser.rs starts the server and runs each script.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";

// Unlike `import`, this looks in NODE_PATH.
const require = createRequire(import.meta.url);
const { chromium } = require("playwright-core");
const axe = require("axe-core");

/** Only a bound on hanging. */
const PATIENCE_MS = 120000;

export const { LINK: link, TOKEN: token, SPRAG_SCREENSHOTS: pictures } = process.env;
export const { origin } = new URL(link);

/** Runs `test` in a new browser, and fails on any dialog, script error or request to elsewhere. */
export async function inBrowser(test) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  const context = await browser.newContext({ viewport: { width: 1440, height: 900 } });
  const faults = [];
  context.setDefaultTimeout(PATIENCE_MS);
  context.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
  context.on("weberror", (error) => faults.push(error.error().stack));
  context.on("request", (request) => request.url().startsWith(origin) || faults.push(request.url()));
  context.on("console", (line) => line.text().includes("Content Security Policy") && faults.push(line.text()));
  const page = await context.newPage();
  try {
    await test(page, context, faults);
  } catch (error) {
    console.error(page.url(), await page.locator("body").innerText(), faults);
    throw error;
  } finally {
    await browser.close();
  }
  assert.deepEqual(faults, []);
}

export function sees(page, selector, words) {
  return page.locator(selector).filter({ hasText: words }).first().waitFor();
}

export function press(page, name) {
  return page.getByRole("button", { name, exact: true }).click();
}

/** Presses a button, and waits for the page that follows. */
export async function submit(page, name) {
  await Promise.all([page.waitForEvent("load"), press(page, name)]);
}

/** On a laptop and on a phone, light and dark: nothing serious for axe-core, and nothing too wide. */
export async function inspect(page, name, faults) {
  await page.evaluate(axe.source);
  for (const [width, height] of [[390, 844], [1440, 900]]) {
    await page.setViewportSize({ width, height });
    for (const colorScheme of ["dark", "light"]) {
      await page.emulateMedia({ colorScheme });
      const where = `${name}-${width}-${colorScheme}`;
      if (pictures) await page.screenshot({ path: `${pictures}/${where}.png`, fullPage: true });
      // Structure differs by width and colour by scheme, so two of the four cover both.
      if ((width === 390) !== (colorScheme === "dark")) continue;
      const found = await page.evaluate(async () => {
        const { violations } = await window.axe.run({ preload: false, resultTypes: ["violations"] });
        const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
        const wide = document.documentElement.scrollWidth > innerWidth ? ["the page is too wide"] : [];
        return [...wide, ...serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`)];
      });
      faults.push(...found.map((fault) => `${where}: ${fault}`));
    }
  }
}
