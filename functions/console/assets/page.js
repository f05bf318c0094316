// What every page gains from script: local times, forms that keep their text, and fresh lists.

const REFRESH_MS = 10000;

function duration(seconds) {
  const [minutes, hours, days] = [60, 3600, 86400].map((unit) => Math.floor(seconds / unit));
  if (minutes < 1) return `${seconds}s`;
  if (hours < 1) return `${minutes}m`;
  return days < 1 ? `${hours}h ${minutes % 60}m` : `${days}d ${hours % 24}h`;
}

function showTimes() {
  const now = new Date();
  for (const element of document.querySelectorAll("time.since, time:not([title])")) {
    const time = new Date(element.dateTime);
    const today = time.toDateString() === now.toDateString();
    const detail = today ? { second: "2-digit" } : { month: "short", day: "numeric" };
    element.title ||= time.toLocaleString();
    element.textContent = element.matches(".since")
      ? duration(Math.max(0, Math.floor((now - time) / 1000)))
      : time.toLocaleString([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...detail });
  }
}

// Scrolls the chart's own box to its lit state, and leaves the page where it is.
function showActiveState() {
  const state = document.querySelector(".chart .active:not(:has(.active))");
  if (!state) return;
  const box = state.closest(".scroll");
  const [inner, outer] = [state, box].map((element) => element.getBoundingClientRect());
  box.scrollBy(
    inner.x + inner.width / 2 - (outer.x + outer.width / 2),
    inner.y + inner.height / 2 - (outer.y + outer.height / 2),
  );
}

// A chart shrinks to fit its box, but never so far that it cannot be read.
function sizeChart() {
  const chart = document.querySelector(".chart");
  if (chart) document.body.style.setProperty("--width", `${chart.getAttribute("width")}px`);
}

function parse(text) {
  return new DOMParser().parseFromString(text, "text/html");
}

async function send(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  const notice = Object.assign(document.createElement("p"), { className: "notice bad", role: "alert" });
  form.querySelector(".notice")?.remove();
  form.ariaBusy = "true";
  try {
    const reply = await fetch(form.getAttribute("action"), { method: "POST", body });
    if (reply.ok) return location.assign(reply.url);
    const problem = parse(await reply.text()).querySelector("#problem");
    notice.append(...(problem?.childNodes ?? [`The server answered ${reply.status}. Try again.`]));
  } catch {
    notice.append("The server could not be reached. It is safe to send this again.");
  }
  form.ariaBusy = null;
  form.append(notice);
}

async function refresh(list) {
  if (document.hidden || list.matches(":hover, :focus-within")) return;
  const reply = await fetch(location.href).catch(() => null);
  if (reply?.redirected) return location.reload();
  const fresh = reply?.ok && parse(await reply.text()).getElementById(list.id);
  if (fresh) list.replaceChildren(...fresh.childNodes);
  showTimes();
}

// Fills in a section that was too slow to wait for. If that fails, its link is still there.
async function load(link) {
  const section = link.closest("section");
  const waiting = Object.assign(document.createElement("span"), { className: "hint" });
  waiting.append("Replaying the run up to this step…");
  link.replaceWith(waiting);
  const text = await fetch(link.href).then((reply) => reply.text()).catch(() => "");
  const fresh = parse(text).getElementById(section.id);
  if (fresh) section.replaceWith(fresh);
  else waiting.replaceWith(link);
}

document.addEventListener("submit", (event) => {
  if (!event.target.matches("[data-send]")) return;
  event.preventDefault();
  if (!event.target.ariaBusy) send(event.target, event.submitter);
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  if (event.target.matches("textarea")) event.target.form.querySelector("button").click();
});

let lit;
function dress() {
  showTimes();
  sizeChart();
  const now = [...document.querySelectorAll(".chart .active")].map((state) => state.dataset.state).join();
  if (now !== lit) showActiveState();
  lit = now;
}

document.addEventListener("sprag:changed", dress);
document.querySelector("#actual")?.addEventListener("change", showActiveState);
dress();
document.querySelectorAll("a[data-load]").forEach(load);
setInterval(showTimes, 1000);
for (const list of document.querySelectorAll("[data-refresh]")) setInterval(refresh, REFRESH_MS, list);
