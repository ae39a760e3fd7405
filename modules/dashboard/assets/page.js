// The theme, local times and live updates. Stored text is only ever set as text.
"use strict";

const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

// fetch refuses a URL with a password in it, which a relative one would inherit.
const local = (path) => new URL(path, location.origin + location.pathname);

// remembered reads or sets a choice. A browser may forbid storage.
function remembered(storage, name, value) {
  try {
    if (value !== undefined) window[storage].setItem("jobmill-" + name, value);
    return window[storage].getItem("jobmill-" + name) ?? "";
  } catch {
    return value ?? "";
  }
}

document.documentElement.dataset.theme = remembered("localStorage", "theme");

const timeFormats = Object.fromEntries(Object.entries({
  full: { dateStyle: "medium", timeStyle: "long" },
  date: { dateStyle: "medium", timeStyle: "medium" },
  day: { weekday: "short", hour: "numeric", minute: "2-digit" },
  minute: { timeStyle: "short" },
  second: { timeStyle: "medium" },
}).map(([name, options]) => [name, new Intl.DateTimeFormat(undefined, options)]));

function localize(root) {
  for (const time of $$("time", root)) {
    const at = new Date(time.dateTime);
    time.title = timeFormats.full.format(at);
    if (time.dataset.show) time.textContent = timeFormats[time.dataset.show].format(at);
  }
}

// morph makes old look like fresh, and keeps the nodes that it can, with their focus, scroll and folding.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep") || old.isEqualNode(fresh)) return;
  // A log drops its oldest lines as it grows. So it stands still while someone has scrolled up to read it.
  if (old.hasAttribute("data-follow") && !atEnd(old)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== fresh.getAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
  }
  const key = (node) => node.nodeName + "#" + (node.id ?? "");
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    let match = next;
    while (child.id && match && key(match) !== key(child)) match = match.nextSibling;
    if (!match || key(match) !== key(child)) {
      old.insertBefore(child, next);
      continue;
    }
    while (next !== match) next = drop(next);
    next = match.nextSibling;
    morph(match, child);
  }
  while (next) next = drop(next);
}

function drop(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

// addNewChoices gives the filters the queues and kinds that have appeared. It leaves what has been chosen.
function addNewChoices(fresh) {
  for (const select of $$("select[data-grows]")) {
    const offered = $$(`select[name=${select.name}] option`, fresh);
    for (const [place, { value }] of offered.entries()) {
      if (![...select.options].some((option) => option.value === value)) select.add(new Option(value), place);
    }
  }
}

function unexpected({ status }) {
  const advice = status < 500 ? " Reload the page to sign in again." : "";
  return `The server answered with status ${status}.` + advice;
}

// These times are in ms.
const settleTime = 500;
const refreshPause = 2000;
const slowRefresh = 5000; // After this long without an answer, the page admits that it is out of date.
const refreshTime = 15000;

const lineHeight = 24;
const atEnd = (box) => box.scrollHeight - box.scrollTop - box.clientHeight < lineHeight;
let refreshes = 0;
let settleTimer;

// settle makes buttons ignore the pointer for a moment. A click that lands on one that has only just
// appeared or moved was aimed at something else.
function settle() {
  document.body.classList.add("settling");
  clearTimeout(settleTimer);
  settleTimer = setTimeout(() => document.body.classList.remove("settling"), settleTime);
}

// buttonPlaces returns a text that changes when a button moves, or comes to mean something else.
const buttonPlaces = () => $$("#main button").map((button) => button.outerHTML + button.getBoundingClientRect().y).join();

function showTrouble(trouble) {
  $("#stale").hidden = !trouble || trouble === $("#problem")?.textContent;
  $("#stale").textContent = trouble && "This page is out of date. " + trouble;
}

function showFresh(fresh) {
  const scrolledUp = $$("[data-follow]").filter((box) => !atEnd(box));
  const places = buttonPlaces();
  localize(fresh);
  addNewChoices(fresh);
  morph($("#nav"), $("#nav", fresh));
  morph($("#main"), $("#main", fresh));
  if (buttonPlaces() !== places) settle();
  document.title = fresh.title;
  for (const box of $$("[data-follow]")) if (!scrolledUp.includes(box)) box.scrollTop = box.scrollHeight;
}

// refresh brings the page up to date, unless a later call overtakes it or it is no longer wanted.
async function refresh(wanted = () => true) {
  const turn = ++refreshes;
  const slow = setTimeout(() => $("#stale").hidden && showTrouble("The server is slow to answer."), slowRefresh);
  try {
    const headers = { Accept: "text/html", "X-Requested-With": "fetch" };
    const response = await fetch(local(location.search), { headers, signal: AbortSignal.timeout(refreshTime) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (turn !== refreshes) return;
    if (!response.ok || !$("#main", fresh)) return showTrouble($("#problem", fresh)?.textContent ?? unexpected(response));
    if (!wanted()) return;
    showFresh(fresh);
    showTrouble("");
  } catch {
    showTrouble("The server cannot be reached.");
  } finally {
    clearTimeout(slow);
  }
}

const heldByPointer = ".jobs:hover, .chart svg:hover, #main :is(.rows, tbody):has(button):hover, #main button:hover";

// Nothing moves under someone who is choosing, reading a selection or about to click a row.
function mayRefresh() {
  const pointing = matchMedia("(hover: hover)").matches && $(heldByPointer);
  return $("#live").ariaPressed === "true" && !document.hidden && !pointing && getSelection().isCollapsed &&
    !$("dialog[open], .jobs :checked, .jobs :focus-visible, [data-still]");
}

async function keepFresh() {
  for (let took = 0; ; ) {
    // A page that is slow to make is asked for less often, so that it keeps the server busy a tenth of the time at most.
    const pause = Math.max(refreshPause, Math.min(10 * took, 2 * slowRefresh));
    await new Promise((resolve) => setTimeout(resolve, pause));
    const began = performance.now();
    if (!document.hidden) showLive();
    if (mayRefresh()) await refresh(mayRefresh);
    took = performance.now() - began;
  }
}

function setLive(on) {
  $("#live").ariaPressed = String(on);
  showLive();
}

function showLive() {
  const moving = mayRefresh();
  $("#live").textContent = moving ? "Live" : $("#live").ariaPressed === "true" ? "Held" : "Paused";
  $("#live").classList.toggle("succeeded", moving);
}

// readOut shows the figures of the bar under the pointer in place of its chart's summary.
function readOut({ type, target }) {
  const bar = target.closest?.(".chart g");
  if (!bar) return;
  const summary = $("figcaption b", bar.closest(".chart"));
  summary.dataset.whole ??= summary.textContent;
  const figures = `${timeFormats.day.format(new Date(bar.dataset.at))}: ${bar.dataset.text}`;
  summary.textContent = type === "pointerout" ? summary.dataset.whole : figures;
}

addEventListener("DOMContentLoaded", () => {
  localize(document);
  for (const box of $$("[data-follow]")) box.scrollTop = box.scrollHeight;
  for (const current of $$("nav [aria-current], .graph [aria-current]")) {
    const strip = current.closest("nav, .scroll");
    strip.scrollLeft += current.getBoundingClientRect().right - strip.getBoundingClientRect().right + 40;
  }
  setLive(remembered("sessionStorage", "live") !== "off");
  $("#live").addEventListener("click", () => {
    const on = $("#live").ariaPressed !== "true";
    remembered("sessionStorage", "live", on ? "on" : "off");
    setLive(on);
  });
  $("#theme").addEventListener("click", () => {
    const root = document.documentElement;
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = remembered("localStorage", "theme", dark ? "light" : "dark");
  });
  addEventListener("pointerover", readOut);
  addEventListener("pointerout", readOut);
  addEventListener("keydown", (event) => {
    const typing = event.target.closest("input:not([type=checkbox]), select, dialog");
    if (event.key !== "/" || event.ctrlKey || event.metaKey || typing) return;
    event.preventDefault();
    $(".find input").focus();
  });
  keepFresh();
});
