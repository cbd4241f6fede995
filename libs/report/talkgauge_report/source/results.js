// One metric's result on a conversation's page, which opens to show its findings and details.

const FINDINGS_LISTED = 100;

function resultItem(result, call, controls) {
  const { name, state, value, target, description, why, code, details, model, transcribedBy, findings } = result;
  const more = el("div", { class: "more" });
  const expand = () => more.firstChild || show(more,
    description && el("p", { class: "quiet" }, description),
    findings.length > 0 && findingList(result, call),
    details && tree(parseExactly(details)),
    (model || code) && tree({ ...(model && { model }), ...(code && { code }) }));
  const measured = state !== "skipped" && state !== "failed";
  const line = [
    badge(state), el("b", null, breakable(name)), el("span", { class: "value" }, measured && (value || EMPTY_LABEL)),
    el("span", { class: "quiet target" }, target && `target ${signs(target)}`),
    why && el("span", { class: "why" }, why),
    transcribedBy && el("span", { class: "why machine-made" }, `Rests on a transcript made by ${transcribedBy}.`),
  ];
  return el("div", { class: "result" },
    findings.length || details || model || code || description
      ? el("details", { ontoggle: expand }, el("summary", { class: "line" }, line), more)
      : el("div", { class: "line" }, line),
    controls && el("div", { class: "controls result-controls" }, controls));
}

// The findings come worst first, so those that wait behind "Show more" matter least.
function findingList({ name, findings }, call) {
  const list = el("div", { class: "chips" });
  const chip = (finding) => button(
    { class: `chip moment ${finding.cause ? "missed" : ""}`, onclick: () => call.choose(finding, name) },
    finding.cause && el("span", { role: "img", "aria-label": "Caused the miss" }, "✕ "), call.describe(finding));
  const draw = (most) => {
    const chips = findings.slice(0, most).map(chip);
    const rest = findings.length - most;
    show(list,
      rove(el("div", { class: "chips", role: "toolbar", "aria-label": `Findings of ${name}` }, chips), chips),
      rest > 0 && button({ class: "link", onclick: () => draw(findings.length)[most].focus() }, `Show ${count(rest)} more`));
    return chips;
  };
  draw(FINDINGS_LISTED);
  return list;
}

// Numbers too long for JavaScript keep their digits.
function parseExactly(json) {
  return JSON.parse(json, (_, value, context) =>
    (typeof value === "number" && Math.abs(value) >= 2 ** 53 && context?.source) || value);
}

// Any JSON value, as nested lists.
function tree(value) {
  if (typeof value === "number" && !Number.isInteger(value)) return String(+value.toPrecision(6));
  if (value === null || typeof value !== "object") return String(value);
  if (Array.isArray(value)) {
    const nested = value.some((item) => item && typeof item === "object");
    return nested ? value.map((item) => el("div", { class: "item" }, tree(item))) : value.map(tree).join(", ");
  }
  return el("dl", { class: "tree" }, Object.entries(value).map(([key, item]) =>
    [el("dt", null, key), el("dd", null, tree(item))]));
}
