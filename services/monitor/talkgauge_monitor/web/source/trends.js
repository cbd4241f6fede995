// The first view: what is failing now, and each metric over time.

const PERIODS = [["0.0417", "Last hour"], ["1", "Last day"], ["3", "Last 3 days"], ["7", "Last 7 days"],
  ["30", "Last 30 days"], ["90", "Last 90 days"], ["365", "Last year"]];
const STATISTICS = [["auto", "Pass rate, or else mean"], ["mean", "Mean"], ["median", "Median"],
  ["p90", "90th percentile"], ["p95", "95th percentile"], ["p99", "99th percentile"], ["coverage", "Share measured"]];

class Trends {
  node = el("main", { class: "overview" });

  async open(query) {
    const visit = (this.visit = {});
    const [trends, status] = await Promise.all([ask("v1/trends", query), ask("v1/status")]);
    if (visit !== this.visit) return;
    const focused = this.node.contains(document.activeElement) && document.activeElement.getAttribute("aria-label");
    const isFailing = (metric) => status.failing.some(({ rule }) => rule.endsWith(` ${trends.suite}/${metric.name}`));
    const metrics = trends.metrics.toSorted((a, b) => isFailing(b) - isFailing(a));
    show(this.node,
      failingNow(status),
      status.problems.length > 0 && notice("Some calls could not be fetched or scored. ", el("a", { href: link("status") }, "See why.")),
      el("section", null,
        this.controls(query, trends),
        metrics.length
          ? el("div", { class: "trends" }, metrics.map((metric) => trendCard(metric, trends, query, isFailing(metric))))
          : el("p", { class: "card empty-state" }, "No call of this period has been scored. Send one with ",
            el("code", null, `curl ${location.origin}/v1/conversations --data-binary @call.json`))));
    [...this.node.querySelectorAll("select")].find((each) => each.getAttribute("aria-label") === focused)?.focus();
  }

  controls(query, trends) {
    const choice = (label, options, key, value, reset = {}) => {
      const all = options.some(([each]) => each === value) ? options : [...options, [value, value]];
      const node = select(label, all, (chosen) => (location.hash = link("trends", { ...query, ...reset, [key]: chosen || undefined })));
      node.value = value;
      return node;
    };
    const fixed = query.from && period(query.from, query.to);
    const days = fixed || (query.days ?? "7");
    const periods = PERIODS.some(([each]) => each === days) ? PERIODS : [...PERIODS, [days, fixed || `Last ${days} days`]];
    const end = trends.from + trends.step * trends.groups[0].calls.length;
    const calls = trends.groups.reduce((sum, group) => sum + group.calls.reduce((a, b) => a + b, 0), 0);
    const chosen = { suite: trends.suite, from: trends.from, to: end };
    return el("div", { class: "controls trend-controls" },
      el("h2", null, "Trends"),
      trends.suites.length > 0 && choice("Suite", trends.suites.map((name) => [name, name]), "suite", trends.suite),
      choice("Period", periods, "days", days, { from: undefined, to: undefined }),
      choice("Split by", [["", "Not split"], ...trends.fields.map((name) => [name, `By ${name}`])], "split", query.split ?? ""),
      choice("Statistic", STATISTICS, "statistic", query.statistic ?? "auto"),
      el("a", { href: link("calls", chosen) }, count(calls, "call")),
      !fixed && el("a", { class: "pin", href: link("trends", { ...query, ...chosen, days: undefined }) }, "Link to this period"));
  }
}

function trendCard(metric, trends, query, isFailing) {
  const callsOf = (line, step) => {
    const value = line && query.split ? trends.groups[line.group].value : null;
    const from = trends.from + step * trends.step;
    const group = value === null ? { field: query.field, value: query.value } : { field: query.split, value };
    return link("calls", { suite: trends.suite, metric: metric.name, label: line?.label ?? undefined, from, to: from + trends.step, ...group });
  };
  const sum = (key) => metric.lines.filter((line) => line.label === metric.lines[0].label)
    .flatMap((line) => line[key]).reduce((a, b) => a + b, 0);
  const totals = ["measured", "missed", "failed", "skipped"].filter((key) => key === "measured" || sum(key))
    .map((key) => `${count(sum(key))} ${key}`).join(", ");
  const caption = el("p", { class: "quiet caption" }, totals);
  const named = metric.lines.length > 1 || Boolean(query.split);
  const legend = named && metric.lines.map((line, index) => el("span", { class: `series-${index}` },
    trends.groups.length > 1 || line.label === null ? groupName(trends.groups[line.group]) : line.label));
  const rules = [metric.unit ? `${metric.shows} (${metric.unit})` : metric.shows, metric.target && `target ${metric.target}`, metric.gate && `gate ${metric.gate}`];
  return el("article", { class: `card metric ${isFailing ? "missed" : ""}`, onpointerleave: () => show(caption, totals) },
    el("header", null, el("h3", null, breakable(metric.name)), isFailing && badge("missed", "Failing")),
    el("p", { class: "quiet" }, signs(rules.filter(Boolean).join(" · "))),
    chart(metric, trends, callsOf, (words) => show(caption, words)),
    legend && el("div", { class: "legend" }, legend), caption);
}
