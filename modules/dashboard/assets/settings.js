// The dialogs for limits and retention. Each shows what is stored now, and saves only if that still holds.
"use strict";

const minute = 6e10; // In nanoseconds, like every duration here.
const day = 24 * 60 * minute;
const forever = 36500 * day;

function setDuration(fields, nanoseconds) {
  const units = [...fields.unit.options].filter((option) => nanoseconds % Number(option.value) === 0);
  fields.unit.value = (units.at(-1) ?? fields.unit.options[0]).value;
  fields.amount.value = nanoseconds / fields.unit.value;
}

function duration(fields) {
  const nanoseconds = Math.round(fields.amount.value * fields.unit.value);
  if (nanoseconds > forever) throw new Error("That is more than 100 years. Give a shorter time.");
  return nanoseconds;
}

// editSetting fills a dialog through show(settings), and lets it be saved through save, which returns what to report.
// If someone else has changed the setting meanwhile, the dialog stays open and shows their values.
function editSetting(visit, show, save) {
  const load = async () => show(await visit.read("api/settings"));
  const fieldset = $("fieldset", visit.dialog);
  fieldset.disabled = true;
  return visit.prepare(async () => {
    await load();
    fieldset.disabled = false;
    $(":is(input, select):enabled", fieldset).focus();
    visit.onSubmit(async () => {
      try {
        await visit.end(await save());
      } catch (error) {
        if (error.status === 409 && visit.open) await load();
        throw error;
      }
    });
  });
}

function scopeOf(fields) {
  const scope = { [fields.scope.value]: fields.name.value };
  if (scope.group && fields.key.value) scope.key = fields.key.value;
  return scope;
}

function findLimit(limits, scope) {
  const same = (stored) => ["queue", "kind", "group", "key"].every((part) => stored.scope[part] === scope[part]);
  return limits.find(same)?.limit;
}

// editLimit opens the limit of the scope in data. Without a name there, the operator types one.
function editLimit(data) {
  const visit = new Visit($("#limit"));
  const fields = visit.form.elements;
  const typed = new Set(); // The bounds that the operator has given.
  let limits = [];

  const showPresent = () => {
    const present = findLimit(limits, scopeOf(fields));
    if (!typed.has("concurrency")) fields.concurrency.value = present?.concurrency ?? "";
    if (!typed.has("rate")) fields.rate.value = present?.rate ?? "";
    if (!typed.has("amount") && !typed.has("unit")) setDuration(fields, present?.per_ns ?? minute);
    visit.say(".status", present && !data.name ? "This limit exists. The bounds that you have not typed are its present ones." : "");
  };
  visit.form.reset();
  for (const name of ["scope", "name", "key"]) {
    Object.assign(fields.namedItem(name), { value: data[name] ?? "", disabled: Boolean(data.name) });
  }
  visit.form.oninput = visit.form.onchange = ({ target, type }) => {
    if (["scope", "name", "key"].includes(target.name)) showPresent();
    else if (type === "input") typed.add(target.name);
  };
  showPresent();

  const show = (settings) => {
    limits = settings.limits;
    typed.clear();
    showPresent();
  };
  return editSetting(visit, show, async () => {
    const scope = scopeOf(fields);
    const was = findLimit(limits, scope);
    const limit = { concurrency: Number(fields.concurrency.value) };
    if (fields.rate.value) Object.assign(limit, { rate: Number(fields.rate.value), per_ns: duration(fields) });
    const bounded = limit.concurrency || limit.rate;
    const { applies } = await call("api/limits", { scope, limit, was: was ?? {}, new: fields.new.checked });
    if (applies && bounded) return `Saved the limit. With its group's, it is ${applies}.`;
    if (applies) return `The key now has its group's limit: ${applies}.`;
    if (bounded) return "Saved the limit.";
    return was ? "Removed the limit." : "No bound was given, so there is still no limit.";
  });
}

function editRetention({ state }) {
  const visit = new Visit($("#retention"));
  const fields = visit.form.elements;
  let was;
  visit.say("h2", `How long to keep ${state} jobs`);
  // A browser refuses a form for a bad value even in a hidden field, and then cannot say why. It ignores a disabled one.
  const showAmount = () => (fields.amount.disabled = ["forever", "default"].includes(fields.unit.value));
  visit.form.onchange = showAmount;
  const show = (settings) => {
    was = settings.retention_ns[state];
    setDuration(fields, was < forever ? was : 7 * day);
    if (was >= forever) fields.unit.value = "forever";
    showAmount();
  };
  return editSetting(visit, show, async () => {
    const keep = { forever, default: 0 }[fields.unit.value] ?? duration(fields);
    await call("api/retention", { state, keep_ns: keep, was_ns: was });
    return "Saved the retention.";
  });
}
