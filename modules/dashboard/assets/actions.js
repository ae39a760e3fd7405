// Buttons and dialogs. Each change is a call of the JSON API.
"use strict";

const jobs = (count) => `${count.toLocaleString("en-US")} ${count === 1 ? "job" : "jobs"}`;
const wording = {
  retry: [(what) => `Retry ${what}`, "Retried"],
  run: [(what) => `Run ${what} now`, "Released"],
  cancel: [(what) => `Cancel ${what}`, "Cancelled"],
  delete: [(what) => `Delete ${what}`, "Deleted"],
};

async function call(path, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(local(path), options).catch(() => {
    throw new Error("The server cannot be reached." + (body ? " The change may or may not have been made." : ""));
  });
  const answer = await response.json().catch(() => null);
  if (!response.ok || !answer) throw new Error(answer?.error ?? unexpected(response));
  return answer;
}

let toastTimer;
function toast(text, bad = false) {
  Object.assign($("#toast"), { textContent: text, className: bad ? "bad" : "" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").textContent = ""), bad ? 12000 : 5000);
}

// finish reports a change, on this page or on the one that takes its place.
async function finish(text, then) {
  if (then) {
    remembered("sessionStorage", "toast", text);
    location.replace(local(then));
    return;
  }
  for (const box of $$("#list :checked")) box.checked = false;
  showChosen();
  await refresh();
  toast(text);
}

// ask opens a dialog. On submit it runs act, which returns what to report; an error keeps it open.
function ask(dialog, act, then) {
  const submit = $(".primary", dialog);
  $(".problem", dialog).textContent = "";
  $("form", dialog).onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      const text = await act();
      dialog.close();
      await finish(text, then);
    } catch (error) {
      $(".problem", dialog).textContent = error.message;
      if (!dialog.open) toast(error.message, true);
    } finally {
      submit.disabled = false;
    }
  };
  dialog.showModal();
}

function confirmFirst(button, question, label, act) {
  const dialog = $("#confirm"), submit = $(".primary", dialog);
  $("h2", dialog).textContent = question;
  $(".effect", dialog).textContent = button.dataset.effect;
  submit.textContent = label;
  const destroys = /^(Delete|Cancel)/.test(label);
  submit.classList.toggle("danger", destroys);
  ask(dialog, act, button.dataset.then);
  if (!destroys) submit.focus();
}

function confirmJobs(button, action, what, act) {
  const [phrase, past] = wording[action];
  confirmFirst(button, phrase(what) + "?", phrase(what), async () => {
    const { changed, refused = {}, moved = 0 } = await act();
    const reasons = Object.values(refused);
    if (moved > 0) return `${past} ${jobs(changed)}. Another ${jobs(moved)} had moved on meanwhile, or could not be changed.`;
    return `${past} ${jobs(changed)}.` + (reasons.length ? ` Left ${jobs(reasons.length)}: ${reasons[0]}` : "");
  });
}

async function actOnAll(button) {
  const { bulk: action, filter } = button.dataset;
  const { count, exact, as_of } = await call(`api/count?action=${action}&${filter}`);
  if (exact && !count) return finish("No job matches any more.");
  confirmJobs(button, action, (exact ? "" : "at least ") + jobs(count), async () => {
    for (let changed = 0; ; ) {
      const part = await call(`api/bulk/${action}?${filter}`, { as_of });
      changed += part.changed;
      if (!part.more) return { changed, moved: count - changed };
      if (!$("#confirm").open) return { changed };
      $("#confirm .effect").textContent = `${jobs(changed)} so far. Go back to stop.`;
    }
  });
}

const chosenFor = (button) => $$(".jobs :checked").filter((box) => button.dataset.states.split(" ").includes(box.dataset.state));

function showChosen() {
  if (!$("#chosen")) return;
  const count = $$(".jobs :checked").length, all = $$(".jobs input").length;
  $("#chosen").textContent = count ? `${count} selected` : "Select the page";
  Object.assign($("#choose-all"), { checked: count === all, indeterminate: count > 0 && count < all });
  for (const button of $$("[data-chosen]")) button.hidden = !chosenFor(button).length;
}

function setDuration(fields, nanoseconds) {
  const units = [...fields.unit.options].filter((option) => nanoseconds % Number(option.value) === 0);
  fields.unit.value = (units.at(-1) ?? fields.unit.options[0]).value;
  fields.amount.value = nanoseconds / fields.unit.value;
}

const duration = (fields) => Math.round(fields.amount.value * fields.unit.value);

const dialogs = {
  limit(dialog, fields, data) {
    for (const name of ["scope", "name", "key", "concurrency", "rate"]) fields.namedItem(name).value = data[name] ?? "";
    fields.scope.disabled = fields.name.disabled = fields.key.disabled = Boolean(data.name);
    fields.new.checked = false;
    setDuration(fields, Number(data.per) || 6e10);
    ask(dialog, async () => {
      const scope = { [fields.scope.value]: fields.name.value }, limit = { concurrency: Number(fields.concurrency.value) };
      if (scope.group) scope.key = fields.key.value;
      if (fields.rate.value) Object.assign(limit, { rate: Number(fields.rate.value), per_ns: duration(fields) });
      await call("api/limits", { scope, limit, new: fields.new.checked });
      return limit.concurrency || limit.rate ? "Saved the limit." : "Removed the limit.";
    });
  },
  retention(dialog, fields, { state, keepNs }) {
    $("h2", dialog).textContent = `How long to keep ${state} jobs`;
    setDuration(fields, Number(keepNs) || 7 * 864e11);
    if (!keepNs) fields.unit.value = "forever";
    ask(dialog, async () => {
      await call("api/retention", { state, keep_ns: { forever: 36500 * 864e11, default: 0 }[fields.unit.value] ?? duration(fields) });
      return "Saved the retention.";
    });
  },
};

async function press(button) {
  const data = { ...button.dataset }; // A live update may give the button to another row.
  if ("close" in data) return button.closest("dialog").close();
  if (data.bulk) return actOnAll(button);
  if (data.job) return confirmJobs(button, data.job, jobs(1), () => call(data.post, {}));
  if (data.dialog) return dialogs[data.dialog]($("#" + data.dialog), $(`#${data.dialog} form`).elements, data);
  if (data.chosen) {
    const ids = chosenFor(button).map((box) => box.value);
    return confirmJobs(button, data.chosen, jobs(ids.length), () => call("api/bulk/" + data.chosen, { ids }));
  }
  if (data.copy) {
    if (!navigator.clipboard) return getSelection().selectAllChildren($(data.copy)); // There is none without TLS.
    await navigator.clipboard.writeText($(data.copy).textContent);
    return toast("Copied.");
  }
  if (data.post) {
    const act = () => call(data.post, { name: data.name }).then(() => data.done);
    return data.ask ? confirmFirst(button, data.ask, button.textContent, act) : finish(await act());
  }
}

addEventListener("click", ({ target }) => {
  const button = target.closest("button[type=button]");
  if (button) press(button).catch((error) => toast(error.message, true));
});

addEventListener("change", ({ target }) => {
  if (target.id === "choose-all") for (const box of $$(".jobs input")) box.checked = target.checked;
  if (target.type === "checkbox") showChosen();
});

addEventListener("pageshow", showChosen);
if (remembered("sessionStorage", "toast")) toast(remembered("sessionStorage", "toast"));
remembered("sessionStorage", "toast", "");
