// The filters of the list of jobs. Their controls say what the list shows, or else its buttons are taken away.
"use strict";

// queryOf returns the query that the form's controls stand for.
function queryOf(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  if (query.get("since") === "between") {
    query.delete("since");
    for (const input of $$("[data-bound]", form)) {
      if (!input.value || !input.validity.valid) continue;
      const start = new Date(input.value).toISOString();
      // A job's time has microseconds, and "To" includes the whole of its second.
      query.set(input.dataset.bound, input.dataset.bound === "until" ? start.replace(/\d{3}Z$/, "999999Z") : start);
    }
  }
  // A search that has not been edited keeps its meaning: an id, a key or text.
  const search = form.elements.q;
  if (search.value && search.value === search.defaultValue) {
    query.delete("q");
    query.set(search.dataset.as, search.value);
  }
  return String(query);
}

const keyPause = 700; // In ms.

function setUpFilters(form) {
  let applied, keyTimer;
  const showWhetherApplied = () => document.body.classList.toggle("unapplied", queryOf(form) !== applied);

  // The address says what the search was taken to mean, so an update or a reload lists the same jobs.
  if (new URLSearchParams(location.search).has("q")) history.replaceState(null, "", form.dataset.address);

  for (const input of $$("[data-bound]", form)) {
    const at = new Date(input.dataset.at);
    if (input.dataset.at) input.defaultValue = new Date(at - at.getTimezoneOffset() * 60000).toISOString().slice(0, 19);
  }
  applied = queryOf(form);

  // Back may bring the page up as it was left, with the choice that led away from it.
  addEventListener("pageshow", ({ persisted }) => {
    if (persisted) form.reset();
    showWhetherApplied();
  });
  addEventListener("pagehide", () => clearTimeout(keyTimer));

  // Arrow keys change a closed list at each step. So a choice by keyboard waits for a pause, and keeps the focus.
  const applyAfterPause = () => {
    remembered("sessionStorage", "focus", form.contains(document.activeElement) ? document.activeElement.name : "");
    form.requestSubmit();
  };
  form.elements[remembered("sessionStorage", "focus")]?.focus();
  remembered("sessionStorage", "focus", "");
  form.addEventListener("keydown", ({ target }) => (target.dataset.byKey = "yes"));
  form.addEventListener("pointerdown", ({ target }) => delete target.dataset.byKey);
  form.addEventListener("input", () => {
    clearTimeout(keyTimer);
    showWhetherApplied();
  });
  form.addEventListener("change", ({ target }) => {
    showWhetherApplied();
    if (!target.matches("select") || target.value === "between") return;
    if (target.dataset.byKey) keyTimer = setTimeout(applyAfterPause, keyPause);
    else form.requestSubmit();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    clearTimeout(keyTimer);
    const query = queryOf(form);
    location.assign(local(query ? "jobs?" + query : "jobs"));
  });
}

if ($("#filters")) setUpFilters($("#filters"));
