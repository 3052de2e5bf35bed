// Comforts only. It never parses a payload, so numbers stay as the server wrote them.
"use strict";

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const TAIL_SECONDS = 2;
const SEARCH_SECONDS = 30;
const tail = one("#tail");
const isTailing = () => tail?.getAttribute("aria-pressed") === "true";
let timer;

// Keeping the page up to date

function schedule() {
  clearTimeout(timer);
  const seconds = isTailing() ? TAIL_SECONDS : one("#live")?.dataset.every;
  if (seconds) timer = setTimeout(() => refresh().finally(schedule), seconds * 1000);
}

async function load(url) {
  const answer = await fetch(url).catch(() => null);
  // The session has ended, and the answer is the login page.
  if (answer?.redirected) return location.reload();
  one("#offline").hidden = Boolean(answer?.ok);
  return answer?.ok && new DOMParser().parseFromString(await answer.text(), "text/html");
}

async function refresh() {
  const page = !document.hidden && (await load(location.href));
  if (page && getSelection().isCollapsed) ["#live", "#sections"].forEach((part) => replace(one(part), one(part, page)));
}

// Each request searches only for a moment, so go on until something is found.
async function searchOn() {
  const until = Date.now() + SEARCH_SECONDS * 1000;
  for (let link; (link = one("[data-search-on]")) && !isTailing() && Date.now() < until; ) {
    const page = await load(link.href);
    if (!page) return;
    replace(one("#live"), one("#live", page));
  }
}

function replace(old, fresh) {
  const known = new Set(all("[data-row]", old).map((row) => row.dataset.row));
  for (const row of all("[data-row]", fresh)) row.classList.toggle("fresh", !known.has(row.dataset.row));
  for (const each of all("details[id]", fresh)) each.open = document.getElementById(each.id)?.open ?? each.open;
  for (const box of all("[name=force]", fresh)) box.checked = one("[name=force]", old)?.checked;
  const scrolled = all(".code", old).map((block) => block.scrollTop);
  const focused = old.contains(document.activeElement) && placeOf(document.activeElement);
  old.replaceWith(fresh);
  all(".code", fresh).forEach((block, index) => (block.scrollTop = scrolled[index] ?? 0));
  if (focused) all("a, button, input, summary", fresh).find((each) => placeOf(each) === focused)?.focus({ preventScroll: true });
  reveal();
}

const placeOf = (control) => `${control.tagName} ${control.href ?? control.form?.action ?? control.parentNode.id}`;

function setTailing(isOn) {
  tail.setAttribute("aria-pressed", isOn);
  sessionStorage.setItem("tail", isOn);
  schedule();
}

// The keyboard

let afterG = false;

function step(by) {
  const links = all(".row-link");
  const next = links.indexOf(document.activeElement) + by;
  links[Math.min(Math.max(next, 0), links.length - 1)]?.focus();
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) return event.key === "Escape" && event.target.blur();
  const actions = { "/": () => one("#find")?.focus(), j: () => step(1), k: () => step(-1), l: () => tail?.click() };
  const section = afterG && all("[data-go]").find((link) => link.dataset.go === event.key);
  const action = section ? () => section.click() : actions[event.key];
  afterG = event.key === "g";
  if (action) {
    event.preventDefault();
    action();
  }
});

// The pointer

addEventListener("click", async ({ target }) => {
  const copy = target.closest("[data-copy]");
  if (copy) {
    await navigator.clipboard.writeText(document.getElementById(copy.dataset.copy).textContent);
    one("span", copy).textContent = "Copied";
  } else if (target.closest("#tail")) {
    setTailing(!isTailing());
  } else if (target.closest("tr[data-row]") && !target.closest("a, button") && getSelection().isCollapsed) {
    one(".row-link", target.closest("tr")).click();
  }
});

for (const kind of ["mouseover", "focusin"]) {
  addEventListener(kind, ({ target }) => {
    const wanted = target.closest?.("[data-event]")?.dataset.event;
    for (const mark of all("[data-event]")) mark.classList.toggle("lit", mark.dataset.event === wanted);
  });
}

const filters = one(".filters");
filters?.addEventListener("change", ({ target }) => target.matches("select") && filters.requestSubmit());
filters?.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

function reveal() {
  // The clipboard is there only over HTTPS and on this machine.
  for (const button of all("[data-copy]")) button.hidden = !navigator.clipboard;
}

if (tail) {
  tail.hidden = false;
  setTailing(sessionStorage.getItem("tail") === "true");
}
reveal();
schedule();
searchOn();
one("[data-continue]")?.requestSubmit();
