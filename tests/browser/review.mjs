// `task` from its form to its push, and then a run whose every text is markup.

import assert from "node:assert/strict";
import { inBrowser, inspect, link, origin, pictures, press, sees, submit, token } from "./kit.mjs";

const { MARKUP: markup, BRANCH: branch } = process.env;

async function start(page, prompt, branch = "") {
  await page.goto(`${origin}/console/workflows/task`);
  await page.getByLabel("Prompt").fill(prompt);
  await page.getByLabel("Branch").fill(branch);
  await submit(page, "Start");
}

async function reply(page, text) {
  await page.locator(".answers:not([inert])").getByLabel("Text", { exact: true }).fill(text);
  await submit(page, "Reply");
}

await inBrowser(async (page, context, faults) => {
  await page.goto(link);
  assert.equal(page.url(), `${origin}/`);
  assert.ok(!link.includes(token));
  assert.equal(await page.evaluate(() => document.cookie), "");

  // Nothing reloads from here to the question, so all of it arrives live.
  await start(page, "Greet people by name, and fall back to “world”");
  const run = page.url();
  await sees(page, "#said summary", "cat greet.sh");
  await sees(page, "#gate", "Should an empty name");
  await sees(page, "#work", /ask is held since/);
  await sees(page, "#work", "Awake");
  await page.locator('.chart .active[data-state="working.asking"]').waitFor();
  const call = page.locator("#said details", { hasText: "cat greet.sh" });
  await call.locator(".result").waitFor({ state: "attached" });
  assert.equal(await call.locator(".result").isVisible(), false);
  await call.locator("summary").press("Enter");
  assert.match(await call.locator(".result").innerText(), /echo Hello/);
  await inspect(page, "run-asking", faults);
  await reply(page, "Yes, greet the world.");

  await sees(page, "#gate ins", 'echo "Hello, $name"');
  await sees(page, "#gate del", "echo Hello");
  await sees(page, "#said", "2 passed");
  if (pictures) await page.screenshot({ path: `${pictures}/console.png` });
  await inspect(page, "run-review", faults);

  // One tab hears that the gate has moved. Another is deaf, and learns it when it answers.
  const [hearing, deaf] = [await context.newPage(), await context.newPage()];
  await deaf.route(/\/(changes|ticket)/, (route) => route.abort());
  await Promise.all([hearing.goto(run), deaf.goto(run)]);
  await hearing.getByLabel("Notes").fill("Half a thought");
  await page.bringToFront();
  await page.locator(".answers:not([inert])").getByLabel("Notes").fill("Say how to run it in the README.");
  await submit(page, "Request changes");
  await sees(page, "#gate ins", "Usage: sh greet.sh");
  await sees(hearing, "#stale", "stale");
  assert.ok(await hearing.getByRole("button", { name: "Approve" }).isDisabled());
  assert.equal(await hearing.getByLabel("Notes").inputValue(), "Half a thought");
  await sees(deaf, "#feed", "Not connected");
  await press(deaf, "Approve");
  await sees(deaf, "#gate .notice.bad", "This page is stale");
  await inspect(hearing, "run-stale", faults);
  await Promise.all([hearing.close(), deaf.close()]);

  await page.goto(origin);
  await inspect(page, "inbox", faults);
  await page.getByRole("link", { name: "Greet people" }).click();
  await submit(page, "Approve");
  await sees(page, "#outcome", "approved");
  await page.locator('.chart .active[data-state="approved"]').waitFor();
  await inspect(page, "run-done", faults);

  await page.locator("#history a", { hasText: "answered request_changes" }).click();
  await page.locator('.chart .active[data-state="working.editing"]').waitFor();
  await sees(page, "#context", "Say how to run it");
  await inspect(page, "step", faults);
  await page.getByRole("link", { name: "Previous" }).click();
  await page.locator('.chart .active[data-state="review"]').waitFor();
  assert.doesNotMatch(await page.locator("#context").innerText(), /Say how to run it/);
  await page.goto(`${run}/diff`);
  await inspect(page, "diff", faults);

  await start(page, markup, branch);
  await sees(page, "#gate", "working.asking");
  await page.getByLabel("Message to the agent").fill(`Also: ${markup}`);
  await submit(page, "Send");
  await sees(page, "#said .user", "Also: See <script>");
  await reply(page, markup);
  await sees(page, "#gate-name", "review");
  const planted = "main :is(img, iframe, script:not([src]), [onerror], a[href^=javascript])";
  for (const how of ["live", "loaded"]) {
    for (const place of ["h1", "#said .user", "#gate .reading", "#gate ins"]) await sees(page, place, "<script>alert(1)</script>");
    await sees(page, "#work", branch);
    await page.locator("#said .result", { hasText: markup }).first().waitFor({ state: "attached" });
    assert.equal(await page.locator(planted).count(), 0, how);
    await page.reload();
  }
  await inspect(page, "run-markup", faults);
  for (const path of ["/", "/console/runs"]) {
    await page.goto(origin + path);
    await sees(page, ".lead", "<script>alert(1)</script>");
    assert.equal(await page.locator(planted).count(), 0);
  }
  await inspect(page, "runs", faults);
});
