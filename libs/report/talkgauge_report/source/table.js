// The table of conversations. Its search, filters, order and page are kept in the address.

const PAGE_ROWS = 50;
const EMPTY_LABEL = "(empty)";
const OUTCOMES = [
  ["", "All conversations"], ["missed", "Missed a target"], ["failed", "A metric failed"], ["clean", "No problems"],
];

class CallTable {
  query = {};

  constructor(source) {
    this.source = source;
    this.search = el("input", {
      type: "search", "aria-label": "Search", placeholder: "Search words, tools, metadata and ids",
      onfocus: () => source.prepareSearch?.(),
      oninput: () => this.change({ search: this.search.value || undefined }),
    });
    this.outcome = select("Outcome", OUTCOMES, (outcome) => this.change({ outcome: outcome || undefined }));
    this.field = select("Metadata", [], (pair) => {
      const [field, value] = JSON.parse(pair);
      this.change({ field, value });
    });
    this.chips = el("span", { class: "controls" });
    this.head = el("tr");
    this.body = el("tbody");
    this.status = el("span", { class: "quiet", role: "status" });
    this.back = button({ onclick: () => this.turn(-1) }, "Previous");
    this.forward = button({ onclick: () => this.turn(1) }, "Next");
    this.node = el("section", { id: "conversations", tabindex: -1 },
      el("h2", null, "Conversations"),
      el("div", { class: "controls" }, this.search, this.outcome, this.field, this.chips),
      el("div", { class: "card scroller" }, el("table", null, el("thead", null, this.head), this.body)),
      el("div", { class: "controls pager" }, this.status, this.back, this.forward));
  }

  // A reader who comes back from a conversation is put on its row.
  async open(query, _, previous) {
    this.query = query;
    this.search.value = query.search ?? "";
    await this.load();
    const left = previous?.view === "call" && link("call", query, previous.id);
    if (left) [...this.body.querySelectorAll("a")].find((a) => a.getAttribute("href") === left)?.focus();
    else if (Object.keys(query).length) this.node.scrollIntoView();
  }

  key({ key }) {
    if (key === "/") this.search.focus();
    return key === "/";
  }

  change(changes) {
    this.query = { ...this.query, page: undefined, ...changes };
    history.replaceState(null, "", link(address().view, this.query));
    return this.load();
  }

  // Shows just what a count or a bar elsewhere on the page stands for.
  async narrow(filter) {
    const { sort, order } = this.query;
    [this.query, this.search.value] = [{ sort, order }, ""];
    await this.change(filter);
    this.node.scrollIntoView();
    this.node.focus({ preventScroll: true });
  }

  async turn(pages) {
    await this.change({ page: pageParameter(this.page + pages) });
    this.node.scrollIntoView();
    this.body.querySelector("a")?.focus({ preventScroll: true });
  }

  sortBy(sort) {
    const again = sort === (this.query.sort ?? "outcome");
    const descending = again ? this.query.order !== "descending" : sort.startsWith("metric:");
    this.change({ sort, order: descending ? "descending" : undefined });
  }

  async load() {
    const { query } = this;
    this.page = Math.max(Number.parseInt(query.page) || 1, 1) - 1;
    this.node.setAttribute("aria-busy", "true");
    const found = await this.source.calls(query, this.page * PAGE_ROWS, PAGE_ROWS).catch((error) => error);
    if (query !== this.query) return;
    this.node.removeAttribute("aria-busy");
    if (found instanceof Error) {
      show(this.body);
      show(this.status, found.message);
    } else if (this.page && !found.rows.length) {
      await this.change({});
    } else {
      this.drawControls(found);
      this.drawRows(found);
    }
  }

  drawControls({ metrics, fields = [] }) {
    const { outcome = "", field, value, sort = "outcome", order = "ascending" } = this.query;
    // Redrawing a control that has not changed would take the focus from it.
    const layout = JSON.stringify([metrics, fields]);
    if (layout !== this.layout) {
      this.layout = layout;
      const columns = [["id", "Conversation"], ["outcome", "Outcome"], ...metrics.map((m) => [`metric:${m}`, m])];
      show(this.head, columns.map(([column, name]) =>
        el("th", { scope: "col", "data-sort": column }, button({ onclick: () => this.sortBy(column) }, name))));
      show(this.field, [[], ...fields].map((pair) =>
        el("option", { value: JSON.stringify(pair) }, pair.join(": ") || "Any metadata")));
      this.field.hidden = !fields.length;
    }
    for (const heading of this.head.children) {
      heading.setAttribute("aria-sort", heading.dataset.sort === sort ? order : "none");
    }
    this.outcome.value = outcome;
    this.field.value = JSON.stringify(field === undefined ? [] : [field, value]);
    show(this.chips, this.source.chips?.(this.query).map(({ words, keys }) => {
      const onclick = () => {
        this.change(Object.fromEntries(keys.map((key) => [key, undefined])));
        this.node.focus({ preventScroll: true });
      };
      return button({ class: "chip", "aria-label": `Clear the filter ${words}`, onclick }, `${words}  ✕`);
    }));
  }

  drawRows({ metrics, rows, total }) {
    const first = this.page * PAGE_ROWS;
    const pattern = searchPattern(this.query.search);
    show(this.body, rows.map(({ id, cells, hit }) => {
      const href = link("call", this.query, id);
      return el("tr", { onclick: (event) => event.target.closest("a") || (location.hash = href) },
        el("th", { scope: "row" }, el("a", { href, title: id, "aria-label": id }, shortened(id)), hit && snippet(hit, pattern)),
        el("td", null, outcomeBadges(cells.map((cell) => cell?.[0]))),
        metrics.map((_, at) => tableCell(cells[at])));
    }));
    show(this.status, rows.length
      ? `${count(first + 1)} to ${count(first + rows.length)} of ${count(total)}`
      : "No conversation matches");
    this.back.disabled = !this.page;
    this.forward.disabled = first + rows.length >= total;
  }
}

// Pages count from 0 here, and from 1 in the address.
function pageParameter(page) {
  return page ? page + 1 : undefined;
}

// Ids often differ only in their last characters, so a long one loses its middle.
function shortened(id) {
  const characters = [...id];
  if (characters.length <= 16) return id;
  return [el("span", null, characters.slice(0, -6).join("")), characters.slice(-6).join("")];
}

function outcomeBadges(states) {
  const [missed, failed] = ["missed", "failed"].map((wanted) => states.filter((state) => state === wanted).length);
  return [
    missed > 0 && badge("missed", `${missed} missed`),
    failed > 0 && badge("failed", `${failed} failed`),
    !missed && !failed && (states.includes("passed") ? badge("passed") : badge("measured", "No verdict")),
  ];
}

function tableCell(cell) {
  if (!cell) return el("td");
  const [state, text] = cell;
  if (state === "skipped") return el("td", { class: "quiet" }, "skipped");
  if (state === "failed") return el("td", null, badge(state));
  return el("td", { title: text }, state === "missed" ? badge(state, text || EMPTY_LABEL) : text || EMPTY_LABEL);
}
