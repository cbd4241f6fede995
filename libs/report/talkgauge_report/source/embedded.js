// The views' source in a report: the data that is packed into the page.

const MOST_FIELD_VALUES = 50;
// About 100 MB of text.
const MOST_PACKS_UNASKED = 200;
const FIRST_PAINT_MILLISECONDS = 200;
const block = (id) => document.getElementById(id).textContent;
const byText = new Intl.Collator("en", { numeric: true }).compare;
const worstFirst = (a, b) =>
  b.badness[0] - a.badness[0] || b.badness[1] - a.badness[1] || b.badness[2] - a.badness[2];
const isMeasured = (state) => state !== "skipped" && state !== "failed";

const HAS_OUTCOME = {
  missed: ([missed]) => missed > 0,
  failed: ([, failed]) => failed > 0,
  clean: ([missed, failed]) => !missed && !failed,
};

class EmbeddedSource {
  constructor(run) {
    this.run = run;
    this.metrics = run.metrics.map((metric) => metric.name);
    this.rows = run.rows.toSorted((a, b) => byText(a.id, b.id));
    this.byId = new Map(run.rows.map((row) => [row.id, row]));
    const values = new Map();
    for (const row of run.rows) {
      for (const [key, value] of row.fields) values.set(key, (values.get(key) ?? new Set()).add(value));
    }
    this.fields = [...values]
      .filter(([, found]) => found.size <= MOST_FIELD_VALUES)
      .flatMap(([key, found]) => [...found].sort(byText).map((value) => [key, value]));
    // Unpacking takes far longer than searching, so it is done while the reader takes in the page.
    if (run.rows.at(-1)?.pack < MOST_PACKS_UNASKED) setTimeout(() => this.prepareSearch(), FIRST_PAINT_MILLISECONDS);
  }

  async calls(query, offset, limit) {
    const rows = await this.matching(query);
    const pattern = searchPattern(query.search);
    const hit = (row) => pattern && row.parts.find(([, text]) => pattern.test(text));
    const shown = rows.slice(offset, offset + limit).map((row) => ({ ...row, hit: hit(row) }));
    return { metrics: this.metrics, fields: this.fields, rows: shown, total: rows.length };
  }

  async neighbours(id, query) {
    const rows = await this.matching(query);
    const position = rows.indexOf(this.byId.get(id));
    if (position < 0) return null;
    return { previous: rows[position - 1]?.id, next: rows[position + 1]?.id, position, total: rows.length };
  }

  async call(id) {
    const row = this.byId.get(id);
    if (row) return { ...(await unpack(row.pack))[row.slot], id };
    const partial = this.rows.length < this.run.conversations ? ", or it is not among those listed" : "";
    throw new Error(`This report has no conversation with the id “${id ?? ""}”${partial}.`);
  }

  async audio(id) {
    const { audio, noAudio } = this.byId.get(id);
    if (audio) return JSON.parse(block(audio));
    throw new Error(noAudio ?? this.run.noAudio);
  }

  chips({ metric, state, label, from, below, group }) {
    const range = from !== undefined && (below === undefined ? `${from} or more` : `${from} to ${below}`);
    const words = `${metric}: ${state ?? (range || label || EMPTY_LABEL)}`;
    return [
      metric !== undefined && { words, keys: ["metric", "state", "label", "from", "below"] },
      group !== undefined && { words: `${this.run.groupBy}: ${group}`, keys: ["group"] },
    ].filter(Boolean);
  }

  // Unpacks every conversation's text, once. The table asks as soon as the reader may search.
  prepareSearch() {
    return (this.prepared ??= (async () => {
      for (const [number, rows] of Map.groupBy(this.run.rows, (row) => row.pack)) {
        const pack = await unpack(number);
        for (const row of rows) row.parts = searchedParts(pack[row.slot]);
      }
    })());
  }

  async matching(query) {
    const pattern = searchPattern(query.search);
    if (pattern) await this.prepareSearch();
    const { outcome, field, value, group, metric } = query;
    const column = this.metrics.indexOf(metric);
    return this.rows.filter((row) =>
      (!Object.hasOwn(HAS_OUTCOME, outcome) || HAS_OUTCOME[outcome](row.badness)) &&
      (field === undefined || row.fields.some((pair) => pair[0] === field && pair[1] === value)) &&
      (group === undefined || row.group === group) &&
      (metric === undefined || cellMatches(row.cells[column], query)) &&
      (!pattern || row.parts.some(([, text]) => pattern.test(text))),
    ).sort(this.order(query));
  }

  order({ sort, order }) {
    const sign = order === "descending" ? -1 : 1;
    const column = this.metrics.findIndex((name) => sort === `metric:${name}`);
    if (column < 0) return (a, b) => sign * (sort === "id" ? byText(a.id, b.id) : worstFirst(a, b));
    const valueOf = ({ cells: { [column]: cell } }) => (cell && isMeasured(cell[0]) ? cell[2] ?? cell[1] : null);
    return (a, b) => {
      const [x, y] = [valueOf(a), valueOf(b)];
      // What was not measured has no place among the values, so it goes last either way.
      if (x === null || y === null) return (x === null) - (y === null);
      return sign * (typeof x === "number" && typeof y === "number" ? x - y : byText(x, y));
    };
  }
}

function cellMatches(cell, { state, label, from = -Infinity, below = Infinity }) {
  if (!cell) return false;
  const [found, text, number] = cell;
  if (state) return state === "measured" ? isMeasured(found) : found === state;
  if (label !== undefined) return isMeasured(found) && number === null && text === label;
  return number !== null && number >= Number(from) && number < Number(below);
}

function unpack(number) {
  const packed = new Response(bytes(block(`pack-${number}`))).body;
  return new Response(packed.pipeThrough(new DecompressionStream("gzip"))).json();
}
