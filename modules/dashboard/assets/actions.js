// What each button does. Each change is a call of the JSON API.
"use strict";

async function copy(selector) {
  if (!navigator.clipboard) return getSelection().selectAllChildren($(selector)); // There is none without TLS.
  await navigator.clipboard.writeText($(selector).textContent);
  toast("Copied.");
}

// actByName changes a queue or a recurring job. It asks first if the button has a question.
async function actByName({ post, name, ask, effect, done }, label) {
  if (!ask) {
    await call(post, { name });
    return report(done);
  }
  const visit = openConfirmation(ask, effect, label);
  awaitYes(visit, async () => {
    await call(post, { name });
    await visit.end(done);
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
