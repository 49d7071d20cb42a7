// Keys, more of a long run, similar runs, and keeping up with a running one. The pages work without any of it.
const POLL_MS = 2000;
const gist = () => document.getElementById("gist");

async function fetched(address) {
  const response = await ask(address, { headers: { Accept: "text/html" } });
  if (new URL(response.url).pathname === "/sign-in") throw new Error("The session has ended");
  if (!response.ok) throw new Error(`The service answered ${response.status}`);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

addEventListener("keydown", (event) => {
  const isTyping = event.target.closest("input, select, textarea");
  if (event.key === "Escape" && isTyping) event.target.blur();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  // The error that the reader has gone to leads to the next.
  const controls = [".entry:target [data-key]", "[data-key]"].flatMap((where) => [...document.querySelectorAll(where)]);
  const target = controls.find((each) => each.dataset.key === event.key);
  if (!target) return;
  event.preventDefault();
  if (target.matches("input")) {
    target.focus();
    target.select();
  } else target.click();
});

addEventListener("click", async (event) => {
  const link = event.target.closest("[data-more]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.ariaBusy) return;
  link.ariaBusy = "true";
  try {
    const more = (await fetched(link.href)).querySelector(`${link.hash} .window`);
    link.closest(".window").after(more);
    more.tabIndex = -1;
    more.focus({ preventScroll: true });
    link.remove();
  } catch {
    location.href = link.href; // The page says what went wrong.
  }
});

async function showSimilar() {
  try {
    const fresh = await fetched(`${gist().dataset.path}/similar`);
    document.getElementById("similar").replaceWith(fresh.getElementById("similar"));
  } catch {
    // The link stays.
  }
}

// Keeps what the reader has opened or closed, and leaves what has not changed in place.
function renew(old, fresh) {
  const folds = fresh.querySelectorAll("details");
  old.querySelectorAll("details").forEach((fold, index) => folds[index]?.toggleAttribute("open", fold.open));
  const parts = [...fresh.children];
  parts.forEach((part, index) => {
    const before = old.children[index];
    if (!before) old.append(part);
    else if (!before.isEqualNode(part)) before.replaceWith(part);
  });
  while (old.children.length > parts.length) old.lastElementChild.remove();
}

async function refresh() {
  const last = [...document.querySelectorAll(".window")].pop();
  const fresh = await fetched(last.dataset.address);
  const state = fresh.getElementById("gist").dataset;
  if (state.id !== gist().dataset.id) return location.reload();
  renew(last, fresh.querySelector(".window"));
  for (const id of ["gist", "learnt", "facts"]) renew(document.getElementById(id), fresh.getElementById(id));
  gist().dataset.version = state.version;
  gist().toggleAttribute("data-running", "running" in state);
}

async function follow() {
  while ("running" in gist().dataset) {
    await new Promise((resume) => setTimeout(resume, POLL_MS));
    if (document.hidden) continue;
    try {
      const response = await ask(`${gist().dataset.path}/version`);
      if ([401, 403, 404, 409].includes(response.status)) return location.reload();
      if (response.ok && (await response.json()).version !== gist().dataset.version) await refresh();
    } catch {
      // The service may be restarting.
    }
  }
}

if (gist()) {
  const address = new URL(location);
  if (address.searchParams.has("note")) {
    address.searchParams.delete("note");
    history.replaceState(null, "", address);
  }
  showSimilar();
  follow();
}
