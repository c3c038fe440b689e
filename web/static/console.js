// The server draws every page. This script keeps one fresh while it is looked
// at, ticks its countdown, opens its dialogs and previews a schedule.

const root = document.documentElement;
const main = document.querySelector("main");
const parse = (html) => new DOMParser().parseFromString(html, "text/html");

// morph makes a node like another in place, so that focus, selection and scrolling survive.
function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id || old.value !== fresh.value) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const olds = [...old.childNodes];
  const freshes = [...fresh.childNodes];
  freshes.forEach((child, i) => (olds[i] ? morph(olds[i], child) : old.append(child)));
  olds.slice(freshes.length).forEach((child) => child.remove());
}

let interval = Number(main.dataset.refresh);
let drawnAt = performance.now();

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(15_000) }).catch(() => null);
  if (response?.status === 401 || response?.status === 404) return location.assign(location.pathname + location.search);
  const html = response?.ok && (await response.text().catch(() => null));
  document.getElementById("stale").hidden = Boolean(html);
  if (!html) return;
  const page = parse(html);
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (fresh) morph(region, fresh);
  }
  interval = Number(page.querySelector("main").dataset.refresh);
  drawnAt = performance.now();
  tick();
}

async function keepFresh() {
  while (interval) {
    await new Promise((resolve) => setTimeout(resolve, interval));
    if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    await refresh();
  }
}

// A countdown runs from the database's reading, so a wrong clock here does not matter.
function tick() {
  for (const timer of document.querySelectorAll("[data-countdown]")) {
    const seconds = Math.max(0, Math.ceil((timer.dataset.countdown - (performance.now() - drawnAt)) / 1000));
    const parts = [seconds / 3600, (seconds / 60) % 60, seconds % 60];
    const days = Math.floor(seconds / 86400);
    parts[0] %= 24;
    const clock = parts.map((n) => String(Math.floor(n)).padStart(2, "0")).join(":");
    timer.textContent = days ? `${new Intl.NumberFormat(root.lang, { style: "unit", unit: "day", unitDisplay: "narrow" }).format(days)} ${clock}` : clock;
  }
}

document.addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-open]");
  if (opener) document.getElementById(opener.dataset.open).showModal();
  target.closest("[data-close]")?.closest("dialog").close();
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.closest("input, textarea, select, #editor")) return;
  event.preventDefault();
  document.getElementById("search")?.select();
});

const timing = document.querySelector("[data-preview]");
let latestPreview = 0;
timing?.addEventListener("input", async () => {
  const mine = ++latestPreview;
  const query = new URLSearchParams([...timing.querySelectorAll("[name]")].map(({ name, value }) => [name, value]));
  const response = await fetch(`${timing.dataset.preview}?${query}`).catch(() => null);
  const html = response?.ok ? await response.text() : "";
  if (mine !== latestPreview) return;
  document.getElementById("stale").hidden = Boolean(html);
  document.getElementById("preview").replaceChildren(...parse(html).body.childNodes);
});

// The server writes times in the zone that this cookie names.
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
if (zone !== root.dataset.zone) {
  document.cookie = `duetime_zone=${encodeURIComponent(zone)}; path=${root.dataset.root}; max-age=31536000; samesite=lax`;
  if (document.querySelector("main [data-live]")) refresh();
}

tick();
setInterval(tick, 200);
keepFresh();
