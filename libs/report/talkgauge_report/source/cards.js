// One card for each metric, with its distribution. `narrow` filters the table of conversations.

function metricCard(metric, narrow) {
  const pick = (filter) => narrow({ metric: metric.name, ...filter });
  const { measured, failed } = metric.counts;
  const verdict = metric.short ? (failed || !measured ? "failed" : "missed") : "passed";
  const rules = [metric.target && `Target ${metric.target}`, metric.gate && `Gate: ${metric.gate}`];
  const words = metric.passRate && verdict !== "failed" ? `${metric.passRate} pass` : null;
  return el("article", { class: `card metric ${metric.short ? verdict : ""}` },
    el("header", null,
      el("h3", null, breakable(metric.name)),
      (metric.short || (measured > 0 && (metric.target || metric.gate))) &&
        badge(verdict, verdict === "failed" && !failed ? "Never measured" : words)),
    el("p", { class: "quiet" }, signs(rules.filter(Boolean).join(" · ")) || "No target"),
    metric.findings && el("p", { class: "quiet" }, signs(metric.findings)),
    metric.description && el("p", { class: "description" }, metric.description),
    metric.bins.length > 0 && [spread(metric), histogram(metric, pick)],
    metric.labels.length > 0 && labelBars(metric, pick),
    !measured && el("p", { class: "empty" }, metric.reason),
    el("footer", null, Object.entries(metric.counts).map(([state, number]) =>
      (number > 0 || state === "measured") &&
        button({ class: `link ${state}`, onclick: () => pick({ state }) }, `${count(number)} ${state}`))));
}

function spread(metric) {
  return el("dl", { class: "spread" }, Object.entries(metric.spread).map(([name, value], at) =>
    el("div", null,
      el("dd", null, value, at === 0 && metric.unit && el("small", null, ` ${metric.unit}`)),
      el("dt", null, name))));
}

function histogram({ bins, name }, pick) {
  const tallest = Math.max(...bins.map((bin) => bin.count));
  const bars = bins.map((bin, at) => {
    const range = bin.to === null ? bin.from : `${bin.from} to ${bin.to}`;
    const missed = bin.missed ? `, ${count(bin.missed)} missed` : "";
    const title = `${range}: ${count(bin.count, "conversation")}${missed}`;
    const onclick = () => pick({ from: bin.low, below: bins[at + 1]?.low });
    const part = (kind, number) => number > 0 &&
      el("span", { class: kind, style: `height:${(100 * number) / tallest}%` });
    return button({ title, "aria-label": title, disabled: !bin.count, onclick },
      part("missed", bin.missed), part("", bin.count - bin.missed));
  });
  const chart = el("div", { class: "bars", role: "toolbar", "aria-label": `${name} by value` }, bars);
  const each = bins[0].to === null && bins.length <= 10;
  const ticks = each ? bins.map((bin) => bin.from) : [bins[0].from, bins.at(-1).to ?? bins.at(-1).from];
  return el("div", { class: "chart" },
    rove(chart, bars.filter((bar) => !bar.disabled)),
    el("div", { class: each ? "ticks each" : "ticks" }, ticks.map((tick) => el("span", null, tick))));
}

function labelBars({ labels, otherLabels, counts, name }, pick) {
  const bars = labels.map(([label, number, missed]) =>
    button({ title: label, onclick: () => pick({ label }) },
      el("span", { class: "name" }, label || EMPTY_LABEL),
      el("span", { class: "track" },
        el("span", { class: missed && "missed", style: `width:${(100 * number) / counts.measured}%` })),
      el("span", null, count(number))));
  const others = otherLabels > 0 && el("p", { class: "quiet" }, `${count(otherLabels)} with other labels`);
  const attributes = { class: "chart labels", role: "toolbar", "aria-label": `${name} by label` };
  return rove(el("div", attributes, bars, others), bars);
}
