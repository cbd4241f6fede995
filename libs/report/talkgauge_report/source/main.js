// Chooses the view from the address, and handles the keys that work anywhere.

const overviewView = document.getElementById("overview-view");
const callView = document.getElementById("call-view");
const table = new ConversationTable();
let open = null;

async function route() {
  const { hash } = location;
  const alone = !hash && run.conversations === 1 && !run.faults.length;
  const row = run.rows[alone ? 0 : hash.match(/^#call-(\d+)$/)?.[1]];
  const conversation = row && (await conversationOf(row));
  if (hash !== location.hash) return;
  const left = open;
  left?.call.player?.close();
  [overviewView.hidden, callView.hidden] = [Boolean(row), !row];
  if (!row) {
    open = null;
    show(callView);
    if (left && run.rows.length > 1) table.focusOn(left.row);
    return;
  }
  const rows = table.rows.includes(row) ? table.rows : table.all;
  const at = rows.indexOf(row);
  const position = `${count(at + 1)} of ${count(rows.length)}`;
  const neighbours = { previous: rows[at - 1], next: rows[at + 1], position };
  open = { row, ...neighbours, call: new Call(row, conversation, neighbours) };
  show(callView, open.call.nodes);
  scrollTo(0, 0);
  callView.querySelector("h1").focus();
}

function shortcut(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("[type=search], select")) return;
  const step = open && { j: open.next, k: open.previous }[key];
  if (step) location.hash = `#call-${step.index}`;
  else if (open && key === "Escape") location.hash = "#overview";
  else if (open?.call.player && key === " " && !target.matches("button, summary")) open.call.player.toggle();
  else if (!open && key === "/") document.getElementById("search").focus();
  else return;
  event.preventDefault();
}

function switchTheme() {
  const { style } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  style.colorScheme = (style.colorScheme || system) === "dark" ? "light" : "dark";
}

const written = new Date(run.written).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
show(document.getElementById("about"), [written, ...run.versions.map((v) => `v${v}`)].join(" · "));
show(overviewView, overview(table));
document.getElementById("theme").addEventListener("click", switchTheme);
addEventListener("hashchange", route);
addEventListener("keydown", shortcut);
route();
