// The messages and tool calls, with what the metrics quoted and the reader searched for marked.

const LONG_TEXT = 400;
const LAID_OUT_NEARBY = 60;
const ROLES = { agent: "Agent", user: "User", tool: "Tool result", system: "System", music: "Music" };

function speakerOf({ role, speaker }) {
  return ROLES[role] ?? (speaker ? `Speaker ${speaker}` : "Unknown speaker");
}

class Transcript {
  chosen = [];
  hitAt = -1;

  constructor(call, transcribedBy, pattern) {
    this.call = call;
    const pointed = call.messages.map(() => []);
    for (const finding of call.findings.filter(({ message }) => message)) {
      for (const { position } of messagesOf(finding)) pointed[position].push(finding);
    }
    this.items = call.messages.map((message) =>
      this.item(message, pointed[message.position], isSearched(message) ? pattern : null));
    this.list = el("ol", { class: "messages", tabindex: 0, "aria-label": "Transcript" }, this.items);
    rove(this.list, [...this.list.querySelectorAll("button.when")]);
    this.hits = [...this.list.querySelectorAll("mark.start")];
    this.hitCount = el("span", { class: "quiet", role: "status" });
    const step = (by, label, key, sign) =>
      button({ "aria-label": label, title: `Key: ${key}`, onclick: () => this.nextHit(by) }, sign);
    const numbered = call.messages.filter((message) => !message.traced);
    this.node = el("section", { class: "card transcript" },
      el("header", { class: "controls" },
        el("h2", null, "Transcript", el("small", { class: "quiet" }, count(numbered.length, "message"))),
        this.hits.length > 0 && el("span", { class: "controls hits" },
          this.hitCount, step(-1, "Previous hit", "N", "↑"), step(1, "Next hit", "n", "↓")),
        transcribedBy &&
          el("p", { class: "quiet machine-made" }, `Made from the audio by ${transcribedBy}, so it may have errors.`)),
      this.list);
  }

  item(message, findings, pattern) {
    const { role, content = "", start_seconds: start } = message;
    const flagged = new Map(findings.filter(({ cause }) => cause).map(({ result }) => [result.name, "missed"]));
    const quoted = (whole) => {
      const quotes = findings.map((finding) => ({ finding, at: locate(whole, finding.label) })).filter(({ at }) => at);
      for (const { finding: { result } } of quotes) {
        if (!flagged.has(result.name)) flagged.set(result.name, result.state === "passed" ? "passed" : "measured");
      }
      return marked(whole, [...quotes, ...hitMarks(whole, pattern)]);
    };
    const text = el("p", { dir: "auto" }, quoted(content));
    const faulty = findings.some(({ cause }) => cause);
    const open = faulty || Boolean(text.querySelector("mark"));
    const folds = (role === "tool" || role === "system") && content.length > LONG_TEXT;
    const play = () => this.call.choose(momentOf(message), speakerOf(message));
    return el("li", { class: `message ${role}${faulty || message.is_error ? " faulty" : ""}` },
      el("header", null,
        el("b", null, speakerOf(message)),
        message.name && el("code", null, message.name),
        start !== undefined && this.call.timed && button({ class: "link when moment", onclick: play }, clock(start, 1)),
        message.is_error && badge("missed", "Error"),
        message.interrupted && badge("measured", "Cut off"),
        el("span", { class: "number" }, message.traced ? "from the trace" : `#${message.index}`)),
      content && (folds ? el("details", { open }, el("summary", null, `${content.slice(0, 90)}…`), text) : text),
      message.tool_calls?.map((call) => el("p", { class: "tool-call" }, quoted(toolCallText(call)))),
      flagged.size > 0 && el("footer", null, [...flagged].map(([name, state]) => badge(state, name))));
  }

  choose(messages) {
    for (const item of this.chosen) item.classList.remove("chosen");
    this.chosen = messages.map(({ position }) => this.items[position]);
    for (const item of this.chosen) item.classList.add("chosen");
    if (messages.length) this.reveal(this.chosen[0], this.chosen.at(-1));
  }

  // Highlights the message that is being heard.
  follow(message, scroll) {
    const item = this.items[message?.position];
    if (item === this.playing) return;
    this.playing?.classList.remove("playing");
    this.playing = item;
    item?.classList.add("playing");
    if (item && scroll) this.centre(item, item);
  }

  nextHit(by) {
    if (!this.hits.length) return;
    this.hits[this.hitAt]?.removeAttribute("aria-current");
    this.hitAt = (this.hitAt + by + this.hits.length) % this.hits.length;
    const hit = this.hits[this.hitAt];
    hit.setAttribute("aria-current", "true");
    hit.closest("details")?.setAttribute("open", "");
    show(this.hitCount, `Hit ${count(this.hitAt + 1)} of ${count(this.hits.length)}`);
    this.reveal(hit, hit);
  }

  // Where there is room for both, only the list moves, and the timeline stays in view.
  reveal(first, last) {
    this.centre(first, last);
    this.node.scrollIntoView({ block: "nearest" });
  }

  // Scrolls to what lies from `first` to `last`, or to the top of `last` if they do not both fit.
  centre(first, last) {
    // A message that is out of view has a guessed height, which would change after the scroll.
    const at = this.items.indexOf(last.closest("li"));
    for (const item of this.items.slice(Math.max(at - LAID_OUT_NEARBY, 0), at + LAID_OUT_NEARBY)) {
      item.classList.add("laid-out");
    }
    const [{ top }, end, list] = [first, last, this.list].map((node) => node.getBoundingClientRect());
    const from = end.top - top > list.height / 2 && end.bottom - top > list.height ? end.top : top;
    this.list.scrollTop += from - list.top - Math.max((list.height - (end.bottom - from)) / 2, 8);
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
