// The views' source in the monitor: its own routes.

async function ask(path, query = {}, body = undefined) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  // From the origin, as fetch refuses an address that holds a password.
  const url = new URL(`${path}?${new URLSearchParams(given)}`, location.origin + location.pathname);
  const reply = await fetch(url, body && { method: "POST", body: JSON.stringify(body) })
    .catch(() => Promise.reject(new Error("The monitor cannot be reached.")));
  const answer = await reply.json().catch(() => ({ error: `The monitor answered ${reply.status}.` }));
  if (!reply.ok) throw new Error(answer.error.replace(/^./, (first) => first.toUpperCase()));
  return answer;
}

// Such as "2 Jan 14:00". A link may also give a time as text.
function instant(seconds, parts = { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" }) {
  const date = new Date(seconds * 1000);
  if (Number.isNaN(+date)) return seconds;
  const year = parts.month && parts.hour && date.getUTCFullYear() !== new Date().getUTCFullYear() ? "numeric" : undefined;
  return date.toLocaleString("en-GB", { ...parts, year, timeZone: "UTC" }).replace(",", "");
}

function period(from, to) {
  return [from && `from ${instant(from)}`, to && `to ${instant(to)}`].filter(Boolean).join(" ");
}

class MonitorSource {
  async calls(query, offset, limit) {
    const found = await ask("pages/calls", { ...query, offset, limit });
    this.listed = { ...found, offset, address: link("calls", query) };
    return found;
  }

  // Within the page of the table that the reader came from.
  async neighbours(id, query) {
    const { rows, total, offset, address } = this.listed ?? {};
    const at = address === link("calls", query) ? rows.findIndex((row) => row.id === id) : -1;
    return at < 0 ? null : { previous: rows[at - 1]?.id, next: rows[at + 1]?.id, position: offset + at, total };
  }

  async call(id) {
    const call = await ask("pages/call", { id });
    return { ...call, metadata: [["began", instant(call.started)], ...call.metadata] };
  }

  audio(id) {
    return ask("pages/audio", { id });
  }

  chips({ suite, metric, label, field, value, from, to, arrived_from: first, arrived_to: last }) {
    return [
      suite !== undefined && { words: `suite: ${suite}`, keys: ["suite"] },
      metric !== undefined && { words: label === undefined ? `worst by ${metric}` : `${metric}: ${label}`, keys: ["metric", "label"] },
      field !== undefined && { words: `${field}: ${value || "(none)"}`, keys: ["field", "value"] },
      (from || to) && { words: period(from, to), keys: ["from", "to"] },
      (first || last) && { words: `arrived ${period(first, last)}`, keys: ["arrived_from", "arrived_to"] },
    ].filter(Boolean);
  }
}

class CallList {
  constructor(source) {
    this.table = new CallTable(source);
    this.table.search.placeholder = "Find by its whole id";
    this.node = el("main", { class: "overview" }, this.table.node);
  }

  async open(query, id, previous) {
    await this.table.open(query, id, previous);
    if (previous?.view !== "call") scrollTo(0, 0);
  }

  key(event) {
    return this.table.key(event);
  }
}
