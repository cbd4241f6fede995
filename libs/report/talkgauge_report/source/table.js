// The table of conversations: sorted, filtered, and drawn a page at a time.

const PAGE_ROWS = run.metrics.length > 60 ? 10 : 50;
const MOST_FIELD_VALUES = 50;
const byText = new Intl.Collator("en", { numeric: true }).compare;
const worstFirst = (a, b) =>
  b.badness[0] - a.badness[0] || b.badness[1] - a.badness[1] || b.badness[2] - a.badness[2];

const OUTCOMES = {
  all: ["All conversations", () => true],
  missed: ["Missed a target", (row) => row.badness[0] > 0],
  failed: ["A metric failed", (row) => row.badness[1] > 0],
  clean: ["No problems", (row) => !row.badness[0] && !row.badness[1]],
};

function outcomeBadges({ badness: [missed, failed], cells }) {
  const anyPassed = cells.some((cell) => cell?.[0] === "passed");
  return [
    missed > 0 && badge("missed", `${missed} missed`),
    failed > 0 && badge("failed", `${failed} failed`),
    !missed && !failed && (anyPassed ? badge("passed") : badge("measured", "No verdict")),
  ];
}

class ConversationTable {
  filters = new Map();
  column = "outcome";
  descending = false;
  page = 0;

  constructor() {
    this.all = run.rows.toSorted((a, b) => byText(a.id, b.id));
    this.body = el("tbody");
    this.chip = el("span");
    this.status = el("span", { class: "quiet", role: "status" });
    this.back = button({ onclick: () => this.turn(-1) }, "Previous");
    this.forward = button({ onclick: () => this.turn(1) }, "Next");
    const names = [["id", "Conversation"], ["outcome", "Outcome"], ...run.metrics.map((m, at) => [at, m.name])];
    this.headings = new Map(names.map(([column, name]) => [column,
      el("th", { scope: "col" }, button({ onclick: () => this.sortBy(column) }, name))]));
    const outcomes = Object.entries(OUTCOMES).map(([key, [words]]) => [key, words]);
    this.node = el("section", { id: "conversations", tabindex: -1 },
      el("h2", null, "Conversations"),
      el("div", { class: "controls" },
        el("input", {
          type: "search", id: "search", "aria-label": "Search",
          placeholder: "Search ids, metadata and transcripts",
          oninput: (event) => this.search(event.target.value),
        }),
        select("Outcome", outcomes, (key) => this.filter("outcome", OUTCOMES[key][1])),
        this.fieldFilter(), this.chip),
      el("div", { class: "card scroller" },
        el("table", null, el("thead", null, el("tr", null, [...this.headings.values()])), this.body)),
      el("div", { class: "controls pager" }, this.status, this.back, this.forward));
    this.update();
  }

  fieldFilter() {
    const fields = new Map();
    for (const row of run.rows) {
      for (const [key, value] of row.fields) fields.set(key, (fields.get(key) ?? new Set()).add(value));
    }
    const pairs = [...fields]
      .filter(([, values]) => values.size <= MOST_FIELD_VALUES)
      .flatMap(([key, values]) => [...values].sort(byText).map((value) => [key, value]));
    const options = [[-1, "Any metadata"], ...pairs.map((pair, at) => [at, pair.join(": ")])];
    return pairs.length > 0 && select("Metadata", options, (at) => this.filter("field", (row) =>
      at < 0 || row.fields.some(([key, value]) => key === pairs[at][0] && value === pairs[at][1])));
  }

  async search(text) {
    const wanted = folded(text.trim());
    this.filter("search", (row) => {
      row.about ??= folded([row.id, ...row.fields.map(([, value]) => value)].join("\n"));
      return row.about.includes(wanted) || row.said?.includes(wanted);
    });
    if (run.rows.at(-1).said !== undefined) return;
    this.status.append(", searching transcripts…");
    await indexTranscripts();
    this.update();
  }

  // Applies a filter that was chosen elsewhere on the page.
  narrow(words, test) {
    const clear = () => {
      show(this.chip);
      this.filter("chosen", () => true);
      this.node.focus({ preventScroll: true });
    };
    const attributes = { class: "chip", "aria-label": `Clear the filter ${words}`, onclick: clear };
    show(this.chip, button(attributes, `${words}  ✕`));
    this.filter("chosen", test);
    this.node.scrollIntoView();
    this.node.focus({ preventScroll: true });
  }

  filter(name, test) {
    this.filters.set(name, test);
    this.update();
  }

  sortBy(column) {
    this.descending = column === this.column ? !this.descending : typeof column === "number";
    this.column = column;
    this.update();
  }

  order(a, b) {
    const sign = this.descending ? -1 : 1;
    if (this.column === "id") return sign * byText(a.id, b.id);
    if (this.column === "outcome") return sign * worstFirst(a, b);
    const [x, y] = [a, b].map(({ cells }) => cells[this.column]?.[2] ?? (cells[this.column]?.[1] || null));
    // What was not measured has no place among the values, so it goes last either way.
    if (x === null || y === null) return (x === null) - (y === null);
    return sign * (typeof x === "number" && typeof y === "number" ? x - y : byText(x, y));
  }

  update() {
    const tests = [...this.filters.values()];
    this.rows = this.all.filter((row) => tests.every((test) => test(row)));
    this.rows.sort((a, b) => this.order(a, b));
    for (const [column, heading] of this.headings) {
      const direction = this.descending ? "descending" : "ascending";
      heading.setAttribute("aria-sort", column === this.column ? direction : "none");
    }
    this.page = 0;
    this.draw();
  }

  turn(pages) {
    this.page += pages;
    this.draw();
    this.node.scrollIntoView();
    this.body.querySelector("a").focus({ preventScroll: true });
  }

  // Brings the reader back to the row that they came from.
  focusOn(row) {
    const at = this.rows.indexOf(row);
    if (at < 0) return;
    this.page = Math.floor(at / PAGE_ROWS);
    this.draw();
    this.body.querySelectorAll("a")[at % PAGE_ROWS].focus();
  }

  draw() {
    const first = this.page * PAGE_ROWS;
    const shown = this.rows.slice(first, first + PAGE_ROWS);
    show(this.body, shown.map(tableRow));
    show(this.status, shown.length
      ? `${count(first + 1)} to ${count(first + shown.length)} of ${count(this.rows.length)}`
      : "No conversation matches");
    this.back.disabled = !this.page;
    this.forward.disabled = first + PAGE_ROWS >= this.rows.length;
  }
}

function tableRow(row) {
  const href = `#call-${row.index}`;
  return el("tr", { onclick: (event) => event.target.closest("a") || (location.hash = href) },
    el("th", { scope: "row" }, el("a", { href, title: row.id }, row.id)),
    el("td", null, outcomeBadges(row)),
    run.metrics.map((_, at) => tableCell(row.cells[at])));
}

function tableCell(cell) {
  if (!cell) return el("td");
  const [state, text] = cell;
  const shown = state === "missed" || state === "failed" ? badge(state, text || null) : text || "skipped";
  return el("td", { class: state === "skipped" && "quiet", title: text }, shown);
}
