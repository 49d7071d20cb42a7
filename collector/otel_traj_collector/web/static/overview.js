// Each chart is one stop for Tab. The arrow keys, Home and End move along its bars.
for (const plot of document.querySelectorAll(".plot")) {
  const bars = [...plot.querySelectorAll("a")];
  const stopAt = (chosen) => bars.forEach((bar) => (bar.tabIndex = bar === chosen ? 0 : -1));
  stopAt(bars.at(-1));
  plot.addEventListener("focusin", (event) => stopAt(event.target));
  plot.addEventListener("keydown", (event) => {
    const place = bars.indexOf(event.target);
    const next = bars[{ ArrowLeft: place - 1, ArrowRight: place + 1, Home: 0, End: bars.length - 1 }[event.key]];
    if (!next || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    next.focus();
  });
}
