// What every page gains from script: times in the reader's zone, menus that close, and suggestions for filters.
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
    for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
  });
}

document.addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
});

document.addEventListener("keydown", ({ key }) => {
  const menu = key === "Escape" && document.querySelector(".menu[open]");
  if (!menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});
