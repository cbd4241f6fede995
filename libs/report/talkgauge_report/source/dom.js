// Builds elements. Text only ever becomes a text node, never markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value === true) node.setAttribute(name, "");
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

function el(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function show(node, ...children) {
  node.replaceChildren();
  return fill(node, null, children);
}

function button(attributes, ...children) {
  return el("button", { type: "button", ...attributes }, children);
}

function select(label, options, onchange) {
  const choices = options.map(([value, text]) => el("option", { value }, text));
  return el("select", { "aria-label": label, onchange: (e) => onchange(e.target.value) }, choices);
}

// A mark as well as a colour, for those who cannot tell red from green.
const STATES = {
  missed: ["✕", "Missed"],
  failed: ["!", "Failed"],
  passed: ["✓", "Passed"],
  measured: ["•", "Measured"],
  skipped: ["–", "Skipped"],
};

function badge(state, text) {
  const [mark, word] = STATES[state];
  const icon = el("span", { "aria-hidden": "true" }, mark);
  return el("span", { class: `badge ${state}` }, icon, text ?? word);
}

function notice(...children) {
  return el("p", { class: "notice" }, children);
}

// Lets a name such as slowest_reply wrap between its words.
function breakable(name) {
  return name.split(/(?<=[_.])/).map((word) => [word, el("wbr")]);
}

function count(number, noun) {
  const digits = number.toLocaleString("en");
  return noun ? `${digits} ${noun}${number === 1 ? "" : "s"}` : digits;
}

function clock(seconds, digits = 0) {
  const scale = 10 ** digits;
  const rounded = Math.floor(seconds * scale + 1e-6) / scale;
  const rest = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return `${Math.floor(rounded / 60)}:${rest}`;
}

function signs(rule) {
  return rule.replaceAll("<=", "≤").replaceAll(">=", "≥");
}

// Makes a row of buttons one stop for the Tab key, with the arrow keys moving along it.
function rove(container, buttons) {
  buttons.forEach((item, index) => (item.tabIndex = index ? -1 : 0));
  container.addEventListener("keydown", (event) => {
    const at = buttons.indexOf(event.target);
    const moves = { ArrowLeft: at - 1, ArrowUp: at - 1, ArrowRight: at + 1, ArrowDown: at + 1 };
    const next = buttons[{ ...moves, Home: 0, End: buttons.length - 1 }[event.key]];
    if (at < 0 || !next) return;
    event.preventDefault();
    [event.target.tabIndex, next.tabIndex] = [-1, 0];
    next.focus();
  });
  return container;
}

function bytes(base64) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(base64);
  const text = atob(base64);
  const data = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) data[at] = text.charCodeAt(at);
  return data;
}
