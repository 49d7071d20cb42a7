// The list's keys, and its live updates.
"use strict";

(() => {
  const list = document.getElementById("runs");
  const waiting = document.getElementById("waiting");
  const isSearch = Boolean(new URLSearchParams(location.search).get("q"));
  const LEAST_PAUSE_MS = isSearch ? 10_000 : 2_000;
  const LONGEST_PAUSE_MS = 60_000;
  // A slow list is asked for less often, so that an open tab costs the service little.
  const PAUSE_PER_WAIT = 20;

  const rowsOf = (root) => [...root.querySelectorAll("tr[data-id]")];
  const shapeOf = (root) => (root.querySelector("thead") ?? root).innerHTML.trim();
  const isScrolled = () => list.querySelector("tbody")?.getBoundingClientRect().top < 0;

  function allowComparing() {
    const button = document.getElementById("compare");
    if (button) button.disabled = list.querySelectorAll("input:checked").length !== 2;
  }

  function move(step) {
    const rows = rowsOf(list);
    const at = rows.findIndex((row) => row.contains(document.activeElement));
    const row = at < 0 ? rows.find((each) => each.getBoundingClientRect().top >= 0) : rows[at + step];
    row?.querySelector(".open").focus({ preventScroll: true });
    row?.scrollIntoView({ block: "nearest" });
  }

  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input:not([type=checkbox]), select, textarea");
    if (event.key === "Escape" && event.target.id === "q") event.target.blur();
    else if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    else if (event.key === "/") {
      document.getElementById("q").focus();
      document.getElementById("q").select();
    } else if (event.key === "j" || event.key === "k") move(event.key === "j" ? 1 : -1);
    else return;
    event.preventDefault();
  });

  list.addEventListener("change", allowComparing);
  list.addEventListener("click", ({ target, ctrlKey, metaKey }) => {
    if (target.closest("a, input") || !getSelection().isCollapsed) return;
    const control = target.closest(".choice")?.querySelector("input") ?? target.closest("tr")?.querySelector(".open");
    if (control?.href && (ctrlKey || metaKey)) open(control.href);
    else control?.click();
  });

  // Only what differs is replaced, so that focus, ticks and selected text stay.
  function refresh(shown, fresh) {
    if (shown.innerHTML === fresh.innerHTML) return;
    const controls = () => [...shown.querySelectorAll("a, input")];
    const focused = controls().indexOf(document.activeElement);
    shown.className = fresh.className;
    shown.innerHTML = fresh.innerHTML;
    if (focused >= 0) (controls()[focused] ?? controls()[0])?.focus({ preventScroll: true });
  }

  // The focus goes on to the nearest row that stays.
  function remove(gone) {
    const rows = rowsOf(list);
    const at = rows.findIndex((row) => gone.includes(row) && row.contains(document.activeElement));
    for (const row of gone) row.remove();
    const nearest = at < 0 ? [] : [...rows.slice(at), ...rows.slice(0, at).reverse()];
    nearest.find((row) => row.isConnected)?.querySelector(".open").focus({ preventScroll: true });
    allowComparing();
  }

  function arrange(rows) {
    const body = list.querySelector("tbody");
    const focused = document.activeElement;
    rows.forEach((row, index) => body.children[index] === row || body.insertBefore(row, body.children[index] ?? null));
    if (document.activeElement !== focused) focused.focus({ preventScroll: true });
  }

  let heldBack = null;

  function show(fresh) {
    heldBack = null;
    waiting.hidden = true;
    if (shapeOf(fresh) !== shapeOf(list)) {
      list.replaceChildren(...fresh.childNodes);
      return allowComparing();
    }
    if (!list.querySelector("tbody")) return;
    const shown = new Map(rowsOf(list).map((row) => [row.dataset.id, row]));
    const rows = rowsOf(fresh).map((row) => {
      const known = shown.get(row.dataset.id);
      if (known) [...row.cells].forEach((cell, index) => refresh(known.cells[index], cell));
      else row.className = "arrived";
      return known ?? row;
    });
    // Someone who has scrolled down is reading. New runs wait, and do not push the others away.
    const isNew = rows.map((row) => !shown.has(row.dataset.id));
    // Those at the end have only moved up from the next page.
    const arrived = isNew.slice(0, isNew.lastIndexOf(false) + 1 || rows.length).filter(Boolean).length;
    const isHeld = arrived > 0 && isScrolled();
    // New runs push the last rows to the next page. Any other row that is missing is deleted, or filtered out.
    const before = rowsOf(list);
    const end = fresh.querySelector("[rel=next]") ? before.findLastIndex((row) => rows.includes(row)) : before.length;
    const stays = (row, index) => index > end && (isHeld || row.querySelector(":checked"));
    remove(before.filter((row, index) => !rows.includes(row) && !stays(row, index)));
    if (isHeld) {
      heldBack = fresh;
      waiting.textContent = `↑ ${arrived === rows.length ? "Many" : arrived} new ${arrived === 1 ? "run" : "runs"}`;
      waiting.hidden = false;
      return;
    }
    arrange(rows);
    for (const part of list.querySelectorAll("[data-part]")) {
      refresh(part, fresh.querySelector(`[data-part=${part.dataset.part}]`));
    }
  }

  waiting.addEventListener("click", () => scrollTo(0, 0));
  addEventListener("scroll", () => heldBack && !isScrolled() && show(heldBack), { passive: true });

  let version = "";
  let timer = setTimeout(poll, LEAST_PAUSE_MS);
  let isAsking = false;

  async function poll() {
    clearTimeout(timer);
    if (document.hidden || isAsking) return;
    isAsking = true;
    const began = performance.now();
    let isAnswered = false;
    try {
      const response = await ask(`/rows${location.search}`, {
        headers: { Accept: "text/html", ...(version && { "If-None-Match": version }) },
        redirect: "manual",
        signal: AbortSignal.timeout(LONGEST_PAUSE_MS),
      });
      // The session has ended, or is another organisation's. The page itself shows what to do.
      if (response.type === "opaqueredirect" || response.status === 409) return location.reload();
      if (response.ok) {
        const fresh = document.createElement("div");
        fresh.innerHTML = await response.text();
        showLocalTimes(fresh);
        show(fresh);
        version = response.headers.get("ETag");
      }
      isAnswered = response.ok || response.status === 304;
    } catch (error) {
      console.warn(error);
    }
    isAsking = false;
    document.getElementById("stale").hidden = isAnswered;
    const pause = Math.max(isAnswered ? LEAST_PAUSE_MS : 10_000, (performance.now() - began) * PAUSE_PER_WAIT);
    timer = setTimeout(poll, Math.min(pause, LONGEST_PAUSE_MS));
  }

  document.addEventListener("visibilitychange", poll);
  allowComparing();
  // Back from a run, the keys go on from its row.
  const left = document.referrer && new URL(document.referrer).pathname;
  [...list.querySelectorAll(".open")].find((link) => link.pathname === left)?.focus();
})();
