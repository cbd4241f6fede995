// What a search matches, and how its hits are shown.

const ALIKE = ["'’‘ʼ`", '"“”„', "-‐‑–—", "iİı"];
const SNIPPET_BEFORE = 30;
const SNIPPET_AFTER = 90;

// Matches the text whatever its letter case, spacing, quotation marks and Unicode form.
// Null if there is nothing to search for.
function searchPattern(text = "") {
  const literal = (characters) => characters.replace(/[$()*+./?[\\\]^{|}]/g, "\\$&");
  const parts = [...text.trim().normalize().replace(/\s+/g, " ")].map((character) => {
    if (character === " ") return "\\s+";
    const alike = ALIKE.find((set) => set.includes(character) || set.includes(character.toLowerCase()));
    const forms = new Set([character, character.normalize("NFD")]);
    if (alike) return `[${alike}]`;
    return forms.size > 1 ? `(?:${[...forms].map(literal).join("|")})` : literal(character);
  });
  return parts.length ? new RegExp(parts.join(""), "iu") : null;
}

// The start and end of each hit.
function hitsIn(text, pattern) {
  if (!pattern?.test(text)) return [];
  return [...text.matchAll(new RegExp(pattern, "giu"))].map((hit) => [hit.index, hit.index + hit[0].length]);
}

// A system prompt is the same in every conversation, so searching it would match them all.
function isSearched(message) {
  return message.role !== "system";
}

function toolCallText({ name, arguments: json }) {
  return `${name}(${json})`;
}

// What a search looks through in a conversation, as pairs of a place and its text.
function searchedParts({ id, metadata, messages }) {
  const parts = [];
  for (const message of messages.filter(isSearched)) {
    if (message.content) parts.push([speakerOf(message), message.content]);
    for (const call of message.tool_calls ?? []) parts.push(["Tool call", toolCallText(call)]);
  }
  return parts.concat(metadata, [["id", id]]);
}

function snippet([place, text], pattern) {
  const [start, end] = hitsIn(text, pattern)[0] ?? [0, 0];
  const [from, to] = [Math.max(start - SNIPPET_BEFORE, 0), end + SNIPPET_AFTER];
  return el("div", { class: "snippet" },
    el("b", null, place), " ", from > 0 && "…", text.slice(from, start).toWellFormed(),
    el("mark", { class: "hit" }, text.slice(start, end)), text.slice(end, to).toWellFormed(), to < text.length && "…");
}

// The text, with each of `marks` highlighted. A mark has `at`, a start and an end, and is a
// search hit unless it has the `finding` that quotes it.
function marked(text, marks) {
  if (!marks.length) return text;
  const cuts = [...new Set([0, text.length, ...marks.flatMap(({ at }) => at)])].sort((a, b) => a - b);
  return cuts.slice(1).map((end, n) => {
    const piece = text.slice(cuts[n], end);
    const over = marks.filter(({ at }) => at[0] < end && at[1] >= end);
    if (!over.length) return piece;
    const findings = over.map((mark) => mark.finding).filter(Boolean);
    const hit = over.find((mark) => !mark.finding);
    const kinds = [hit && "hit", hit?.at[0] === cuts[n] && "start", findings.some((f) => f.cause) && "missed"];
    const title = [...new Set(findings.map(({ result }) => result.name))].join(", ");
    return el("mark", { class: kinds.filter(Boolean).join(" "), title: title || null }, piece);
  });
}

function hitMarks(text, pattern) {
  return hitsIn(text, pattern).map((at) => ({ at }));
}
