// What each button does. Each change is a call of the JSON API.
"use strict";

async function copy(selector) {
  if (!navigator.clipboard) return getSelection().selectAllChildren($(selector)); // There is none without TLS.
  await navigator.clipboard.writeText($(selector).textContent);
  toast("Copied.");
}

// actByName changes a queue, a kind, a key, a recurring job or a flow. It asks first if the button has a question.
async function actByName({ post, scope, name, key, ask, effect, done }, label) {
  const body = scope ? { scope: { [scope]: name, key: key || undefined } } : { name };
  if (!ask) {
    await call(post, body);
    return report(done);
  }
  const visit = openConfirmation(ask, effect, label);
  awaitYes(visit, async () => {
    await call(post, body);
    await visit.end(done);
  });
}

// sendSignal asks for a signal's name and value. A second try from the same dialog is not delivered twice.
function sendSignal({ id, name }) {
  const visit = new Visit($("#signal"));
  const fields = visit.form.elements;
  const once = crypto.getRandomValues(new Uint32Array(4)).join("-");
  visit.form.reset();
  fields.name.value = name;
  visit.onSubmit(async () => {
    const text = fields.value.value.trim() || "null";
    if (text !== "null" && parseOrNull(text) === null) {
      throw new Error('The value is not JSON. A text needs double quotes, as in "yes".');
    }
    // A browser that has raw JSON sends a large number with all its digits.
    const exact = (_, value, at) => (typeof value === "number" && JSON.rawJSON ? JSON.rawJSON(at.source) : value);
    await call(`api/jobs/${id}/signal`, { name: fields.name.value, value: JSON.parse(text, exact), once });
    await visit.end("Sent the signal.");
  });
}

async function press(button) {
  const data = { ...button.dataset }; // A live update may change the button.
  if ("close" in data) return Visit.current?.back();
  if (data.bulk) return actOnAll(data.bulk, data.filter, data.effect);
  if (data.chosen) return actOnChosen(data.chosen, chosenFor(button), data);
  if (data.job) return actOnChosen(data.job, [{ id: data.id, state: data.state }], data);
  if (data.dialog === "limit") return editLimit(data);
  if (data.dialog === "retention") return editRetention(data);
  if (data.dialog === "signal") return sendSignal(data);
  if (data.dialog === "edit") return editPayload(data);
  if (data.copy) return copy(data.copy);
  if (data.post) return actByName(data, button.textContent);
}

addEventListener("click", (event) => {
  const button = event.target.closest("main button, dialog button");
  if (!button) return;
  // The second click of a double click was aimed at whatever the first one hit.
  if (event.detail > 1) event.preventDefault();
  else if (button.type === "button") press(button).catch((error) => toast(error.message, true));
});

// Enter that is held down would open a confirmation and then answer it.
addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter") event.preventDefault();
});

if (remembered("sessionStorage", "toast")) toast(remembered("sessionStorage", "toast"));
remembered("sessionStorage", "toast", "");
