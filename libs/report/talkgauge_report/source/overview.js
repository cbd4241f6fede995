// The first view: the verdict, each metric, any groups, and the conversations.

function overview(table) {
  const narrow = (words, test) => table.narrow(words, test);
  const cards = run.metrics.map((metric, column) => [metric, metricCard(metric, column, narrow)]);
  cards.sort(([a], [b]) => b.short - a.short);
  const partial = run.rows.length < run.conversations &&
    `The figures cover all ${count(run.conversations, "conversation")}. ` +
    `The table lists ${count(run.rows.length)} of them, which is as many as the page holds.`;
  return [
    verdictCard(),
    [...run.cautions, partial].map((text) => text && el("p", { class: "notice" }, text)),
    run.faults.length > 0 && el("details", { class: "notice" },
      el("summary", null, "Faults in the input"),
      el("ul", null, run.faults.map((fault) => el("li", null, fault)))),
    el("section", null,
      el("h2", null, "Metrics"),
      el("div", { class: "cards" }, cards.map(([, card]) => card))),
    run.groups.length > 0 && groupTable(narrow),
    table.node,
  ];
}

function verdictCard() {
  const judged = run.metrics.some((metric) => metric.target || metric.gate);
  const state = run.shortfalls.length ? "missed" : judged ? "passed" : "measured";
  const tokens = Object.entries(run.tokens);
  const spent = tokens.reduce((sum, [, { input, output }]) => sum + input + output, 0);
  const byModel = tokens.map(([model, t]) => `${model}: ${count(t.input)} in, ${count(t.output)} out`);
  const tile = (number, words, title) =>
    el("div", { title }, el("dd", null, count(number)), el("dt", null, words));
  const reasons = run.shortfalls.map(({ metric, text }) =>
    el("li", null, metric && [el("b", null, metric), " "], signs(text)));
  const allWell = judged ? "Every target and gate was met." : "No metric has a target to pass.";
  return el("section", { class: `card verdict ${state}` },
    el("div", null,
      el("h1", { tabindex: -1 }, el("span", { "aria-hidden": "true" }, STATES[state][0]),
        state === "measured" ? "Done" : run.verdict),
      reasons.length ? el("ul", null, reasons) : el("p", null, allWell)),
    el("dl", { class: "tiles" },
      tile(run.conversations, run.conversations === 1 ? "conversation" : "conversations"),
      tile(run.clean, "with no problem"),
      tile(run.withMisses, "missed a target"),
      tile(run.withFailures, "had a metric fail"),
      spent > 0 && tile(spent, "tokens", byModel.join("\n"))));
}

function groupTable(narrow) {
  const cell = ([figure, rate, missed, skipped, failed]) => [
    el("div", null, figure || "–"),
    rate && badge(missed ? "missed" : "passed", rate),
    failed > 0 && badge("failed", `${count(failed)} failed`),
    skipped > 0 && el("span", { class: "quiet" }, `${count(skipped)} skipped`),
  ];
  const line = ({ name, conversations, cells }) => {
    const onclick = () => narrow(`${run.groupBy}: ${name}`, (row) => row.group === name);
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
