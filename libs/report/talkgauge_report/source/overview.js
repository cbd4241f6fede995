// The first view: the verdict, each metric, any groups, and the conversations.

class Overview {
  constructor(run, source) {
    this.table = new CallTable(source);
    const narrow = (filter) => this.table.narrow(filter);
    const cards = run.metrics.toSorted((a, b) => b.short - a.short).map((metric) => metricCard(metric, narrow));
    const partial = run.rows.length < run.conversations &&
      `The figures cover all ${count(run.conversations, "conversation")}. ` +
      `The table lists ${count(run.rows.length)} of them, worst first, which is as many as the page holds.`;
    this.node = el("main", { class: "overview" },
      verdictCard(run, narrow),
      [...run.cautions, partial].map((text) => text && notice(text)),
      run.faults.length > 0 && el("details", { class: "notice" },
        el("summary", null, "Faults in the input"),
        el("ul", null, run.faults.map((fault) => el("li", null, fault)))),
      el("section", null, el("h2", null, "Metrics"), el("div", { class: "cards" }, cards)),
      run.groups.length > 0 && groupTable(run, narrow),
      this.table.node);
  }

  open(query, id, previous) {
    return this.table.open(query, id, previous);
  }

  key(event) {
    return this.table.key(event);
  }
}

function verdictCard(run, narrow) {
  const judged = run.metrics.some((metric) => metric.target || metric.gate);
  const state = run.shortfalls.length ? "missed" : judged ? "passed" : "measured";
  const tokens = Object.entries(run.tokens);
  const spent = tokens.reduce((sum, [, { input, output }]) => sum + input + output, 0);
  const byModel = tokens.map(([model, t]) => `${model}: ${count(t.input)} in, ${count(t.output)} out`);
  const figure = (number, words) => [el("b", null, count(number)), " ", el("span", null, words)];
  const tile = (number, words, outcome) => button({ onclick: () => narrow({ outcome }) }, figure(number, words));
  const reasons = run.shortfalls.map(({ metric, text }) =>
    el("li", null, metric && [el("b", null, metric), " "], signs(text)));
  const allWell = judged ? "Every target and gate was met." : "No metric has a target to pass.";
  return el("section", { class: `card verdict ${state}` },
    el("div", null,
      el("h1", { tabindex: -1 }, el("span", { "aria-hidden": "true" }, STATES[state][0]),
        state === "measured" ? "Done" : run.verdict),
      reasons.length ? el("ul", null, reasons) : el("p", null, allWell)),
    el("div", { class: "tiles" },
      tile(run.conversations, run.conversations === 1 ? "conversation" : "conversations"),
      tile(run.clean, "with no problem", "clean"),
      tile(run.withMisses, "missed a target", "missed"),
      tile(run.withFailures, "had a metric fail", "failed"),
      spent > 0 && el("div", { title: byModel.join("\n") }, figure(spent, "tokens"))));
}

function groupTable(run, narrow) {
  const cell = ([figure, rate, missed, skipped, failed]) => [
    el("div", null, figure || "–"),
    rate && badge(missed ? "missed" : "passed", rate),
    failed > 0 && badge("failed", `${count(failed)} failed`),
    skipped > 0 && el("span", { class: "quiet" }, `${count(skipped)} skipped`),
  ];
  const line = ({ name, conversations, cells }) => {
    const onclick = () => narrow({ group: name });
    return el("tr", null,
      el("th", { scope: "row" }, button({ class: "link", onclick }, name)),
      el("td", null, count(conversations)),
      cells.map((figures) => el("td", null, figures && cell(figures))));
  };
  const headings = [run.groupBy, "Conversations", ...run.metrics.map((metric) => metric.name)];
  return el("section", { id: "groups" },
    el("h2", null, `By ${run.groupBy}`, el("small", { class: "quiet" }, "mean or labels, and pass rate")),
    el("div", { class: "card scroller" }, el("table", null,
      el("thead", null, el("tr", null, headings.map((name) => el("th", { scope: "col" }, name)))),
      el("tbody", null, run.groups.map(line)))));
}
