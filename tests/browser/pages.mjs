// Signing in, empty states, every shipped chart, a form of every type, and a run's controls.

import assert from "node:assert/strict";
import { inBrowser, inspect, origin, press, sees, submit, token } from "./kit.mjs";

await inBrowser(async (page, context, faults) => {
  await page.goto(`${origin}/console/runs`);
  await page.keyboard.type("wrong\n");
  await sees(page, "[role=alert]", "not a token");
  await inspect(page, "sign-in", faults);
  await page.getByLabel("Token").fill(token);
  await submit(page, "Sign in");
  await sees(page, "main", "No runs yet");
  await page.goto(origin);
  await sees(page, "main", "Nothing is waiting");
  await inspect(page, "inbox-empty", faults);
  await page.goto(`${origin}/console/runs/0`);
  await inspect(page, "not-found", faults);

  await page.goto(`${origin}/console/workflows`);
  await inspect(page, "workflows", faults);
  for (const name of ["task", "issue-to-pr", "plan-code-review", "backlog", "release"]) {
    await page.goto(`${origin}/console/workflows/${name}`);
    assert.ok((await page.locator(".chart .state").count()) > 1);
    await inspect(page, `workflow-${name}`, faults);
  }

  await page.getByLabel("Title").fill("Release 007");
  await page.getByLabel("Replicas").fill("3");
  await page.getByLabel("Urgent").selectOption("Yes");
  await page.getByLabel("Zones").fill("[a");
  await press(page, "Start");
  await sees(page, "[role=alert]", "zones is not valid JSON");
  await page.getByLabel("Zones").fill('["a"]');
  // With no socket, the page polls.
  await context.route("**/ticket", (route) => route.fulfill({ body: "null" }));
  await submit(page, "Start");
  const given = JSON.parse(await page.locator("#context pre").first().innerText());
  assert.deepEqual(given, { title: "Release 007", replicas: 3, urgent: true, zones: ["a"], tier: "small" });
  await sees(page, "#gates", "2 gates are open");
  await inspect(page, "run-parallel", faults);

  const other = await context.newPage();
  await other.goto(page.url());
  await submit(other, "Pause");
  await sees(page, "#outcome", "admin paused it");
  await press(page, "Raise limits…");
  await inspect(page, "run-paused", faults);
  await page.getByLabel("Turns").fill("500");
  await submit(page, "Raise and resume");
  await sees(page, ".badge", "waiting");
  await other.close();

  await submit(page, "Refuse");
  await sees(page, "#outcome", "It was refused");
  await inspect(page, "run-failed", faults);
  await submit(page, "Retry");
  await sees(page, "#history", "admin retried");
  await press(page, "Cancel…");
  await submit(page, "Cancel the run");
  await sees(page, ".badge", "cancelled");

  // Output shows before it is stored, and never twice.
  await context.unroute("**/ticket");
  await page.goto(`${origin}/console/workflows/ticking`);
  await submit(page, "Start");
  await page.locator("#scroller:has(#said .output) #saying li").first().waitFor();
  const ticks = await page.locator("#said .output pre, #saying li").allTextContents();
  const numbers = ticks.join("").trim().split("\n").map(Number);
  assert.deepEqual(numbers, [...new Set(numbers)].sort((a, b) => a - b));

  // The context of a step far into a run loads after its page.
  const api = `http://127.0.0.1:${new URL(origin).port}/v1`;
  const headers = { authorization: `Bearer ${token}` };
  const call = async (method, path, data) =>
    (await fetch(`${api}/${path}`, { method, headers, body: data })).json();
  const add = "actions: [assign: { count: '{{ context.count + 1 }}' }]";
  const counter = `{ name: counter, context: { count: 1000 }, events: { add: {} },
    states: { open: { gate: {}, on: { add: { ${add} } } } } }`;
  await call("PUT", "workflows/counter", counter);
  const { id } = await call("POST", "workflows/counter/runs", "{}");
  for (let visit = 1; visit <= 210; visit++) {
    await call("POST", `runs/${id}/gates/open`, JSON.stringify({ visit, event: "add" }));
  }
  await page.goto(`${origin}/console/runs/${id}/steps/205`);
  await sees(page, "#context", "1204");

  await submit(page, "Sign out");
  await page.goto(origin);
  await sees(page, "h1", "Sign in");
});
