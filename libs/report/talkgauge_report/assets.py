"""The scripts and styles of the views, which the report and the monitor share.

A page starts them with `route({calls: new CallTable(source), call: new CallPage(source, ...)})`.
The source gives them their data. Its methods are asynchronous, and throw an Error whose message
is for the reader:

- `calls(query, offset, limit)` gives `{metrics, rows, total, fields?}`. `metrics` names the
  columns, `rows` are from `content.row`, and `fields` are the metadata's `[key, value]` pairs to
  offer as filters. A row may have a search `hit`: `[place, text]`.
- `call(id)` gives what `call_content.call` makes.
- `audio(id)` gives what `sound.clip` makes.
- `neighbours(id, query)` is optional, and gives `{previous, next, position, total}` or null.

`query` holds the address's parameters. The table sets `search`, `outcome` (missed, failed or
clean), `field` with `value`, `sort` (id, outcome or metric:NAME), `order` (descending) and `page`.
It keeps any others, and shows those that the source's optional `chips(query)` describes as
`[{words, keys}]`.
"""

from importlib import resources

_SCRIPTS = (
    *("dom", "shell", "search", "table"),
    *("player", "waveform", "timeline", "transcript", "results", "call", "call_page"),
)
_STYLES = ("base", "table", "call", "overview")


def script(*own: str) -> str:
    """The views, followed by a page's own scripts. Audio needs `media-src blob:` in its policy."""
    return "".join(['"use strict";\n', *(read(f"{name}.js") for name in _SCRIPTS), *own])


def style() -> str:
    return "".join(read(f"{name}.css") for name in _STYLES)


def read(name: str) -> str:
    return (resources.files(__package__) / "source" / name).read_text("utf-8")
