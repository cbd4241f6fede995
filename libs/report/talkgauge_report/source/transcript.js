// The messages and tool calls, with what the metrics quoted marked in the text.

const LONG_TEXT = 400;
const ROLES = { agent: "Agent", user: "User", tool: "Tool result", system: "System", music: "Music" };

class Transcript {
  constructor(call) {
    this.call = call;
    const pointed = Map.groupBy(call.findings, (finding) => finding.message_index);
    this.items = call.messages.map((message) => this.item(message, pointed.get(message.index) ?? []));
    this.node = el("ol", { class: "messages", tabindex: 0, "aria-label": "Transcript" }, this.items);
    rove(this.node, [...this.node.querySelectorAll("button.when")]);
  }

  item(message, findings) {
    const { role, content = "", start_seconds: start } = message;
    const flagged = new Set(findings.map(({ result }) => result).filter(({ state }) => state === "missed"));
    const quoted = (whole) => {
      const marks = findings.map(({ result, label }) => ({ result, at: locate(whole, label) }))
        .filter(({ at }) => at);
      for (const { result } of marks) flagged.add(result);
      return marked(whole, marks);
    };
    const text = el("p", { dir: "auto" }, quoted(content));
    const open = Boolean(text.querySelector("mark"));
    const folds = (role === "tool" || role === "system") && content.length > LONG_TEXT;
    const preview = el("summary", null, `${content.slice(0, 90)}…`);
    const play = () => this.call.choose(momentOf(message), ROLES[role]);
    return el("li", { class: `message ${role}` },
      el("header", null,
        el("b", null, ROLES[role] ?? "Unknown"),
        message.name && el("code", null, message.name),
        start !== undefined && button({ class: "link when", onclick: play }, clock(start, 1)),
        message.is_error && badge("failed", "Error"),
        message.interrupted && badge("measured", "Cut off"),
        el("span", { class: "number" }, `#${message.index}`)),
      content && (folds ? el("details", { open }, preview, text) : text),
      message.tool_calls?.map(([name, json]) =>
        el("p", { class: "tool-call" }, quoted(`${name}(${json})`))),
      flagged.size > 0 && el("footer", null, [...flagged].map(({ state, name }) => badge(state, name))));
  }

  // `kind` is "chosen" for a finding's message, or "playing" for the one being heard.
  highlight(kind, index, scroll) {
    const item = this.items[index];
    if (item === this[kind] && kind === "playing") return;
    this[kind]?.classList.remove(kind);
    this[kind] = item;
    if (!item) return;
    item.classList.add(kind);
    if (!scroll) return;
    // Where there is room for both, only the list moves, and the timeline stays in view.
    if (kind === "chosen") this.node.scrollIntoView({ block: "nearest" });
    const centre = () => {
      const room = Math.max(this.node.clientHeight - item.offsetHeight, 0);
      this.node.scrollTop = item.offsetTop - room / 2;
    };
    centre();
    // The messages that came into view have their true heights only after the next frame.
    requestAnimationFrame(() => requestAnimationFrame(centre));
  }
}

// Where a quote lies in a text: as whole words, else anywhere, else whatever its letter case,
// spacing and punctuation. A judge sees a tool call with "calls" before it.
function locate(text, quote) {
  if (!quote) return null;
  const inWord = (at) => at > 0 && /^[\p{L}\p{N}]{2}$/u.test(text.slice(at - 1, at + 1));
  const first = text.indexOf(quote);
  let at = first;
  while (at >= 0 && (inWord(at) || inWord(at + quote.length))) at = text.indexOf(quote, at + 1);
  if (first >= 0) return [0, quote.length].map((offset) => offset + (at < 0 ? first : at));
  const words = quote.replace(/^calls (?=\S+\()/, "").match(/[\p{L}\p{N}]+/gu);
  const found = words && words.length < 300 &&
    new RegExp(words.join("[^\\p{L}\\p{N}]+"), "iu").exec(text);
  return found ? [found.index, found.index + found[0].length] : null;
}

function marked(content, marks) {
  const cuts = [...new Set([0, content.length, ...marks.flatMap(({ at }) => at)])].sort((a, b) => a - b);
  return cuts.slice(1).map((end, n) => {
    const piece = content.slice(cuts[n], end);
    const results = marks.filter(({ at }) => at[0] < end && at[1] >= end).map((mark) => mark.result);
    const title = [...new Set(results.map((result) => result.name))].join(", ");
    const missed = results.some((result) => result.state === "missed");
    return results.length ? el("mark", { title, class: missed && "missed" }, piece) : piece;
  });
}
