// What every page gains from script: times in the reader's zone, menus that close, and forms that keep up.
"use strict";

function showLocalTimes(root) {
  const clock = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" };
  const thisYear = new Intl.DateTimeFormat(undefined, clock);
  const anyYear = new Intl.DateTimeFormat(undefined, { ...clock, year: "numeric" });
  const whole = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "long" });
  for (const time of root.querySelectorAll("time.moment")) {
    const moment = new Date(time.dateTime);
    if (Number.isNaN(moment.getTime())) continue;
    time.textContent = (moment.getFullYear() === new Date().getFullYear() ? thisYear : anyYear).format(moment);
    time.title = whole.format(moment);
  }
}

// The service answers 409 once another organisation is signed in than the one that this page shows.
function ask(address, options) {
  const url = new URL(address, location);
  const { organization } = document.body.dataset;
  if (organization) url.searchParams.set("organization", organization);
  return fetch(url, options);
}

async function suggest(form) {
  const response = await ask("/suggestions").catch(() => null);
  if (!response?.ok) return;
  for (const [name, values] of Object.entries(await response.json())) {
    form.querySelector(`#known-${name}`)?.replaceChildren(...values.map((value) => new Option("", value)));
  }
}

showLocalTimes(document);

for (const form of document.querySelectorAll("form.filters")) {
  form.querySelector("details").addEventListener("toggle", (event) => event.target.open && suggest(form));
  form.addEventListener("formdata", ({ formData }) => {
    const entries = [...formData];
    for (const [name] of entries) formData.delete(name);
    for (const [name, value] of entries) if (value !== "") formData.append(name, value);
  });
}

// A page that Back brings out of the browser's cache still holds what was entered to leave it.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) for (const form of document.querySelectorAll("form[autocomplete=off]")) form.reset();
});

// What was entered is kept until the next page, and put back in each form that was not saved: in the page's other
// forms, and in the one that was sent if the session had ended.
const changeForms = () => [...document.querySelectorAll("main form[method=post]:not([action='/sign-in'])")];
// Several forms may post to one address, and a change may move them.
const nameOf = (form) => `${new URL(form.action).pathname}#${form.id}`;
const entryFields = (form) => [...form.querySelectorAll("input:not([type=hidden]), select, textarea")];
const edited = new WeakSet();

document.addEventListener("input", ({ target }) => edited.add(target));
document.addEventListener("submit", ({ target }) => {
  if (!changeForms().includes(target)) return;
  const entryOf = (field) => (edited.has(field) ? { value: field.value, checked: field.checked } : null);
  const forms = changeForms().map((form) => [nameOf(form), entryFields(form).map(entryOf), form === target]);
  sessionStorage.setItem("entered", JSON.stringify(forms));
});

if (location.pathname !== "/sign-in") {
  const forms = changeForms();
  JSON.parse(sessionStorage.getItem("entered"))?.forEach(([name, entries, wasSent], place) => {
    if (!forms[place] || nameOf(forms[place]) !== name || (wasSent && !document.getElementById("unsaved"))) return;
    entryFields(forms[place]).forEach((field, index) => {
      if (!entries[index]) return;
      edited.add(Object.assign(field, entries[index]));
      field.closest("details")?.toggleAttribute("open", true);
    });
  });
  sessionStorage.removeItem("entered");
}

// A double click sends a form once.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
});

document.addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
});

document.addEventListener("keydown", ({ key }) => {
  const menu = key === "Escape" && document.querySelector(".menu[open]");
  if (!menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});
