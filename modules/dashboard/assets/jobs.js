// Actions on jobs: choosing them, saying what an action will hit, and carrying it out.
"use strict";

const number = (count) => count.toLocaleString("en-US");
const jobs = (count, state) => [number(count), state, count === 1 ? "job" : "jobs"].filter(Boolean).join(" ");
const sum = (counts) => [...counts.values()].reduce((a, b) => a + b, 0);
const countsOf = (object) => new Map(Object.entries(object ?? {}));
const wording = {
  retry: { phrase: (what) => `Retry ${what}`, past: "Retried" },
  run: { phrase: (what) => `Run ${what} now`, past: "Released" },
  cancel: { phrase: (what) => `Cancel ${what}`, past: "Cancelled" },
  delete: { phrase: (what) => `Delete ${what}`, past: "Deleted" },
};

// openConfirmation opens the dialog that asks before a change.
function openConfirmation(question, effect, label) {
  const visit = new Visit($("#confirm"));
  visit.say("h2", question);
  visit.say(".effect", effect);
  visit.say(".status", "");
  visit.say(".primary", label);
  $(".facts", visit.dialog).replaceChildren();
  $("progress", visit.dialog).hidden = true;
  visit.submit.classList.toggle("danger", /^(Delete|Cancel|Skip)/.test(label));
  return visit;
}

// awaitYes lets a confirmation be answered. Enter confirms only what destroys nothing.
function awaitYes(visit, act) {
  visit.onSubmit(act);
  if (!visit.submit.classList.contains("danger")) visit.submit.focus();
}

// readPreview asks what an action would hit, and adds up the parts of a long count.
async function readPreview(visit, path, body) {
  const whole = { count: 0, kinds: new Map(), queues: new Map(), states: new Map(), errors: new Map() };
  for (;;) {
    visit.say(".status", whole.asOf ? `Counting… ${jobs(whole.count)} so far.` : "Counting…");
    const part = await visit.read(path, body).catch((error) => {
      visit.say(".status", "");
      throw error;
    });
    for (const facet of ["kinds", "queues", "states", "errors"]) {
      for (const [name, count] of countsOf(part[facet])) whole[facet].set(name, (whole[facet].get(name) ?? 0) + count);
    }
    whole.count += part.count;
    whole.asOf = part.as_of;
    if (!part.next) return { ...whole, dependants: part.dependants, refused: part.refused ?? {} };
    body = { as_of: part.as_of, after: part.next };
  }
}

const largestFirst = (counts) => [...counts].sort((a, b) => b[1] - a[1] || a[0].localeCompare(b[0]));

// listNames names the largest groups, each with its count if there are several.
function listNames(counts) {
  const most = 8;
  const names = largestFirst(counts).map(([name, count]) => (counts.size > 1 ? `${name} (${number(count)})` : name));
  return names.slice(0, most).join(", ") + (names.length > most ? `, and ${number(names.length - most)} more` : "");
}

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function describeErrors({ errors, count }) {
  const most = 3;
  const lines = largestFirst(errors).slice(0, most).map(([text]) => element("code", text));
  if (errors.size > most) lines.push(element("span", "and others", "dim"));
  else if (errors.size && sum(errors) < count) lines.push(element("span", `found in ${number(sum(errors))} of them`, "dim"));
  return lines;
}

function describeDependants({ cancelled, stranded, partial }) {
  const lines = [];
  for (const [counts, verb, state, fate] of [
    [countsOf(cancelled), "Cancels", "waiting", ""],
    [countsOf(stranded), "Strands", "cancelled", ", which no retry can then revive"],
  ]) {
    if (!counts.size) continue;
    const what = (partial ? "at least " : "") + jobs(sum(counts), state);
    lines.push(element("span", `${verb} ${what}${fate}: ${listNames(counts)}`, "bad"));
  }
  if (lines.length) return lines;
  if (partial) return [element("span", "Too many jobs to check. Some may be cancelled or stranded.", "bad")];
  return [element("span", "None")];
}

// showFacts describes what an action will hit. It would run repeats succeeded jobs a second time.
function showFacts(list, preview, repeats) {
  const add = (term, lines) => {
    if (!lines.length) return;
    const description = element("dd", "");
    description.append(...lines);
    list.append(element("dt", term), description);
  };
  for (const [term, counts] of [["Kind", preview.kinds], ["Queue", preview.queues], ["State", preview.states]]) {
    if (counts.size) add(term + (counts.size > 1 ? "s" : ""), [element("span", listNames(counts))]);
  }
  add(preview.errors.size > 1 ? "Errors" : "Error", describeErrors(preview));
  if (repeats) {
    const warning = `This repeats the work of ${jobs(repeats)} that already succeeded, such as a charge or a mail.`;
    add("Careful", [element("span", warning, "bad")]);
  }
  if (preview.dependants) add("Dependants", describeDependants(preview.dependants));
}

const describeLeft = (reasons) => (reasons.length ? ` Left ${jobs(reasons.length)} alone. ${reasons[0]}` : "");

// confirmJobs shows what an action will hit, and runs act(visit, preview) if the operator agrees.
function confirmJobs({ action, effect, query = "", body = {} }, act) {
  const { phrase } = wording[action];
  const visit = openConfirmation(phrase("jobs"), effect, phrase("jobs"));
  return visit.prepare(async () => {
    const preview = await readPreview(visit, `api/preview/${action}${query}`, body);
    const reasons = Object.values(preview.refused);
    if (!preview.count && !reasons.length) return visit.end("No job matches any more.");
    if (!preview.count) return endChosen(visit, "Nothing was changed." + describeLeft(reasons), true);
    visit.say("h2", phrase(jobs(preview.count)) + "?");
    visit.say(".primary", phrase(jobs(preview.count)));
    visit.say(".status", reasons.length ? `This leaves out ${jobs(reasons.length)} that you chose. ${reasons[0]}` : "");
    const repeats = action === "retry" ? (preview.states.get("succeeded") ?? 0) : 0;
    if (repeats) visit.submit.classList.add("danger");
    showFacts($(".facts", visit.dialog), preview, repeats);
    awaitYes(visit, () => act(visit, preview));
  });
}

function endChosen(visit, text, bad) {
  if (visit.open) clearChosen();
  return visit.end(text, bad);
}

// actOnChosen acts on jobs, given with the states that the page shows. After a change it goes to the page then, if any.
function actOnChosen(action, chosen, { effect, then }) {
  return confirmJobs({ action, effect, body: { jobs: chosen } }, async (visit, preview) => {
    const confirmed = chosen.filter(({ id }) => !preview.refused[id]);
    const { changed, refused } = await call(`api/bulk/${action}`, { jobs: confirmed, as_of: preview.asOf });
    const left = describeLeft(Object.values({ ...preview.refused, ...refused }));
    const text = (changed ? `${wording[action].past} ${jobs(changed)}.` : "Nothing was changed.") + left;
    if (!then || !changed || !visit.open) return endChosen(visit, text, !changed);
    remembered("sessionStorage", "toast", text);
    location.replace(local(then));
  });
}

// actOnAll acts on every job that matches a filter.
function actOnAll(action, filter, effect) {
  const progress = { changed: 0 }; // It outlasts an error, after which the operator may go on.
  return confirmJobs({ action, effect, query: "?" + filter }, async (visit, { count, asOf }) => {
    const { past } = wording[action];
    const bar = $("progress", visit.dialog);
    const show = (note) => {
      visit.say(".status", `${past} ${number(progress.changed)} of ${jobs(count)} so far. ${note}`);
      if (visit.open) Object.assign(bar, { hidden: false, max: count, value: progress.changed });
    };
    const ending = await runInSlices(visit, `api/bulk/${action}?${filter}`, { count, asOf }, progress, show);
    const { changed } = progress;
    if (ending === "stopped") return visit.end(`Stopped. ${past} ${number(changed)} of ${jobs(count)}.`);
    if (ending === "cut off") return visit.end(`Stopped. ${past} at least ${number(changed)} of ${jobs(count)}.`);
    const moved = changed < count ? ` Another ${jobs(count - changed)} had moved on meanwhile, or could not be changed.` : "";
    return visit.end(`${past} ${jobs(changed)}.${moved}`);
  });
}

const sliceTime = 1e9; // In nanoseconds.
const stopTime = 3000; // How many ms Back waits for the slice that is under way.

// runInSlices repeats a bulk action, a second at a time, so that it shows progress and Back can stop it.
// It returns "done", "stopped", or "cut off" if the last slice did not report its count soon after Back.
async function runInSlices(visit, path, { count, asOf }, progress, show) {
  const cutOff = new AbortController();
  let stopped = false;
  visit.stop = () => {
    stopped = true;
    show("Stopping…");
    setTimeout(() => cutOff.abort(), stopTime);
  };
  try {
    while (!stopped) {
      show("Back stops it.");
      const slice = { as_of: asOf, count: count - progress.changed, after: progress.next, within_ns: sliceTime };
      const part = await call(path, slice, cutOff.signal);
      progress.changed += part.changed;
      progress.next = part.next;
      if (!part.more) return "done";
    }
    return "stopped";
  } catch (error) {
    if (cutOff.signal.aborted) return "cut off";
    show("");
    throw error;
  } finally {
    visit.stop = null;
  }
}

// chosenFor returns the ticked jobs that a button applies to.
function chosenFor(button) {
  const states = button.dataset.states.split(" ");
  const ticked = $$(".jobs :checked").map((box) => ({ id: box.value, state: box.dataset.state }));
  return ticked.filter(({ state }) => states.includes(state));
}

function showChosen() {
  if (!$("#chosen")) return;
  const count = $$(".jobs :checked").length;
  const all = $$(".jobs input").length;
  $("#chosen").textContent = count ? `${count} selected` : "Select the page";
  Object.assign($("#choose-all"), { checked: count === all, indeterminate: count > 0 && count < all });
  for (const button of $$("[data-chosen]")) button.hidden = !chosenFor(button).length;
}

function clearChosen() {
  for (const box of $$("#list :checked")) box.checked = false;
  showChosen();
}

addEventListener("change", ({ target }) => {
  if (target.id === "choose-all") for (const box of $$(".jobs input")) box.checked = target.checked;
  if (target.type === "checkbox") showChosen();
});

// The boxes have autocomplete="off". A browser would otherwise restore ticks by their place, onto other jobs.
addEventListener("pageshow", showChosen);
