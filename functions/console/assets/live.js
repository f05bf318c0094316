// Keeps a run's page live. The feed only hints that something is new, and gives text that is not
// stored yet; all HTML comes from the server. With no feed, the page asks every two seconds.

const POLL_MS = 2000;
const PING_MS = 10000;
const SETTLE_MS = 500;
const MOST_ITEMS = 2000;
const MOST_FRAGMENTS = 2000;

const byId = (id) => document.getElementById(id);
const { url, ...start } = byId("run").dataset;
const has = { seq: Number(start.seq), said: start.said && Number(start.said) };
const scroller = byId("scroller");
// By producer: how far its stream is stored, and the fragments that have come beyond that.
const stored = new Map();
const fragments = new Map();
let socket = null;
let reading = false;
let behind = false;

function tell(words) {
  if (byId("feed").textContent !== words) byId("feed").textContent = words;
}

function elements(html) {
  return [...Object.assign(document.createElement("template"), { innerHTML: html }).content.children];
}

function keepingTheEnd(change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  change();
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}

function replace(fresh) {
  const old = byId(fresh.id);
  if ("key" in fresh.dataset && fresh.dataset.key === old.dataset.key) return;
  // What somebody has typed is never thrown away: it moves to the new form, or the old one stays.
  const typed = old.querySelector("textarea")?.value;
  const box = fresh.querySelector("textarea");
  if (typed && !box) return;
  if (typed) box.value = typed;
  const focus = old.contains(document.activeElement) && document.activeElement;
  const scrolled = old.querySelector(".steps")?.scrollTop;
  old.replaceWith(fresh);
  // A card that has just appeared must not catch a click that was meant for what it pushed aside.
  const answers = fresh.querySelector(".answers");
  answers?.toggleAttribute("inert", true);
  setTimeout(() => answers?.removeAttribute("inert"), SETTLE_MS);
  if (scrolled) fresh.querySelector(".steps").scrollTop = scrolled;
  const same = (one) => (focus.href ? one.href === focus.href : focus.id && one.id === focus.id);
  if (focus) [...fresh.querySelectorAll("a, [id]")].find(same)?.focus({ preventScroll: true });
}

function markStale() {
  byId("stale").hidden = false;
  for (const button of byId("gate").querySelectorAll("button")) button.disabled = true;
}

function append(item) {
  const result = item.querySelector("[data-result]");
  const call = result && [...byId("said").querySelectorAll(`[data-call="${result.dataset.result}"]`)].pop();
  if (call) call.append(result.lastElementChild);
  else byId("said").append(item);
  if (byId("said").children.length <= MOST_ITEMS) return;
  byId("said").firstElementChild.remove();
  scroller.querySelector(".pager")?.replaceChildren("Reload the page to read earlier items.");
}

function showFragments() {
  const items = [];
  for (const [producer, all] of fragments) {
    const ahead = all.filter((event) => event.producer_seq > (stored.get(producer) ?? 0));
    if (ahead.length) fragments.set(producer, ahead.slice(-MOST_FRAGMENTS));
    else fragments.delete(producer);
    let last = null;
    for (const event of ahead) {
      const className = event.progress ?? (event.role === "tool" ? "output" : "assistant");
      if (last?.className !== className) {
        last = Object.assign(document.createElement("li"), { className });
        items.push(last);
      }
      last.append(event.text);
    }
  }
  byId("saying").replaceChildren(...items);
}

function hear(events) {
  for (const event of events) {
    if (event.kind !== "delta" && event.progress !== "thinking") continue;
    const all = fragments.get(event.producer) ?? [];
    if (all.some((one) => one.producer_seq === event.producer_seq)) continue;
    fragments.set(event.producer, [...all, event].sort((a, b) => a.producer_seq - b.producer_seq));
  }
  keepingTheEnd(showFragments);
}

async function get(path) {
  const reply = await fetch(`${url}/${path}`, { redirect: "manual" });
  if (reply.ok) return reply.json();
  throw new Error(reply.status ? "failed" : "signed out");
}

async function readChanges() {
  const cursor = Object.entries({ ...has, visit: byId("gate").dataset.visit });
  const changes = await get(`changes?${new URLSearchParams(cursor.filter(([, value]) => value != null))}`);
  Object.assign(has, { seq: changes.seq, said: changes.said });
  elements(changes.parts).forEach(replace);
  if (changes.stale) markStale();
  for (const [producer, seq] of Object.entries(changes.producers)) stored.set(producer, seq);
  keepingTheEnd(() => {
    elements(changes.items).forEach(append);
    showFragments();
  });
  document.dispatchEvent(new Event("sprag:changed"));
  behind ||= changes.more;
}

// One request at a time. A hint that comes meanwhile brings another.
async function catchUp() {
  behind = true;
  if (reading) return;
  reading = true;
  try {
    while (behind) {
      behind = false;
      await readChanges();
    }
    tell("Live");
  } catch (error) {
    behind = true;
    tell(error.message === "signed out" ? "Signed out. Reload to sign in." : "Not connected. Trying again…");
  }
  reading = false;
}

function receive({ data }) {
  const frame = JSON.parse(data);
  if (frame.type === "moved" && frame.seq > has.seq) catchUp();
  if (has.said == null) return;
  if (frame.type === "stored" && frame.seq > has.said) catchUp();
  if (frame.type === "live") hear(frame.items);
}

async function connect() {
  const ticket = await get("ticket").catch(() => undefined);
  if (ticket === null) return;
  if (!ticket) return setTimeout(connect, PING_MS);
  const address = new URL(`${ticket.url}?ticket=${ticket.ticket}`, location.href.replace(/^http/, "ws"));
  socket = new WebSocket(address);
  socket.onopen = catchUp;
  socket.onmessage = receive;
  socket.onclose = () => setTimeout(connect, POLL_MS);
}

const connected = () => socket?.readyState === WebSocket.OPEN;

scroller.scrollTop = scroller.scrollHeight;
tell("Connecting…");
catchUp();
connect();
setInterval(() => !document.hidden && (behind || !connected()) && catchUp(), POLL_MS);
setInterval(() => connected() && socket.send('{"type":"ping"}'), PING_MS);
