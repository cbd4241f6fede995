// The data in the page. A conversation is unpacked only when it is opened or searched.

const block = (id) => document.getElementById(id).textContent;
const run = JSON.parse(block("run"));
run.rows.forEach((row, index) => (row.index = index));

function bytes(base64) {
  const text = atob(base64);
  const data = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) data[at] = text.charCodeAt(at);
  return data;
}

function unpack(number) {
  const packed = new Blob([bytes(block(`pack-${number}`))]).stream();
  return new Response(packed.pipeThrough(new DecompressionStream("gzip"))).json();
}

async function conversationOf(row) {
  return (await unpack(row.pack))[row.slot];
}

function audioOf(row) {
  return row.audio ? JSON.parse(block(`audio-${row.index}`)) : null;
}

let indexing;

// Gives every row `said`: its whole transcript, to search in.
function indexTranscripts() {
  return (indexing ??= (async () => {
    let pack;
    for (const row of run.rows) {
      if (row.slot === 0) pack = await unpack(row.pack);
      row.said = folded(pack[row.slot].messages.map((message) => message.content).join("\n"));
    }
  })());
}

function folded(text) {
  return text.normalize().toLowerCase();
}

// Numbers too long for JavaScript keep their digits.
function parseExactly(json) {
  const exact = (_, value, context) => (Math.abs(value) >= 2 ** 53 && context?.source) || value;
  return JSON.parse(json, (key, value, context) =>
    typeof value === "number" ? exact(key, value, context) : value);
}
