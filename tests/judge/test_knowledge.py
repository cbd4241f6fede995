import io
import json
import zipfile

import pytest

import talkgauge
from tests.support.judges import BINARY, CHAT, ask, suite

BASE = [
    {"name": "Fees", "text": "A new card costs $5.", "tags": ["billing"]},
    {"name": "Rates", "text": "Savings earn 2%.", "tags": ["billing"]},
    {"name": "Hours", "text": "We open at nine."},
]
FILLER = "\n".join(f"## Product {n}\nWidget{n} ships in crates of {n} units." for n in range(2000))


def pdf(text):
    stream = f"BT /F1 12 Tf 20 100 Td ({text}) Tj ET"
    font = "<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 200]/Contents 4 0 R/Resources{font}>>",
        f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream",
    ]
    body, table = "%PDF-1.4\n", "xref\n0 5\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    return f"{body}{table}trailer\n<</Size 5/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF".encode()


def docx(*cells):
    row = "".join(f"<w:tc><w:p><w:r><w:t>{cell}</w:t></w:r></w:p></w:tc>" for cell in cells)
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    body = f"<w:p><w:r><w:t>Fees</w:t></w:r></w:p><w:tbl><w:tr>{row}</w:tr></w:tbl>"
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        xml = f'<w:document xmlns:w="{space}"><w:body>{body}</w:body></w:document>'
        archive.writestr("word/document.xml", xml)
    return file.getvalue()


def load(folder, name, data):
    if data is not None:
        (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    agent = {"knowledge_base": [{"path": name}]}
    (folder / "suite.json").write_text(json.dumps(suite(BINARY, agent=agent), indent=1))
    return talkgauge.load_suite(folder / "suite.json").agent.knowledge_base[0]


@pytest.mark.parametrize(
    ("name", "data", "text"),
    [
        ("fees.txt", "\ufeffCafé\r\n$5", "Café\n$5"),
        ("fees.MD", "# Fees\n*$5*", "# Fees\n*$5*"),
        ("fees.html", "<style>p{}</style><h1>Fees</h1><p>5 &lt; a_b</p>", "# Fees\n\n5 < a_b"),
        ("fees.pdf", pdf("A card costs $5."), "A card costs $5."),
        ("fees.docx", docx("Card", "5 €"), "Fees\n\n| Card | 5 € |\n| --- | --- |"),
        ("fees.csv", 'item,fee\n"Card, new",5\n\n', "item; fee\nitem: Card, new; fee: 5"),
        ("fees.csv", "Fees\nitem;fee\nCard;5,50", "Fees\nitem; fee\nitem: Card; fee: 5,50"),
        ("fees.csv", "As of,May\n,a,b\nx,1,2\n \ny,,3", "As of; May\na; b\nx; a: 1; b: 2\ny; b: 3"),
        ("fees.json", '{"caf\\u00e9": 1234567890123456789}', '{"café":1234567890123456789}'),
    ],
    ids=range(9),
)
def test_files_are_read_when_the_suite_is_loaded(tmp_path, name, data, text):
    entry = load(tmp_path, name, data)
    assert (entry.name, entry.path, entry.text) == ("fees", "", text)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("gone.md", None, "No such file"),
        ("fees.xlsx", "x", "must end in one of"),
        ("fees.pdf", "junk", "cannot be read as PDF"),
        ("fees.pdf", pdf(""), "no text"),
        ("fees.docx", "junk", "cannot be read as DOCX"),
        ("fees.json", "{", "cannot be read as JSON"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_read_is_named_with_its_line(tmp_path, name, data, cause):
    with pytest.raises(talkgauge.InputError, match=rf"suite.json:\d\d: .*{name}: .*{cause}"):
        load(tmp_path, name, data)


def test_a_path_in_an_inline_suite_is_never_opened(judged, model, tmp_path):
    (tmp_path / "private.txt").write_text("private words")
    agent = {"knowledge_base": [{"name": "x", "path": str(tmp_path / "private.txt")}]}
    result = ask(judged, BINARY | {"knowledge_base": True}, agent=agent)
    assert (result.code, model.requests) == ("INVALID_DEFINITION", [])


@pytest.mark.parametrize(
    ("choice", "used"),
    [
        (True, ["Fees", "Rates", "Hours"]),
        (["billing"], ["Fees", "Rates"]),
        (["Hours", "Fees"], ["Fees", "Hours"]),
        ("Hours", ["Hours"]),
        (False, []),
    ],
)
def test_a_small_base_goes_in_whole(judged, model, choice, used):
    result = ask(judged, BINARY | {"knowledge_base": choice}, agent={"knowledge_base": BASE})
    assert [entry["name"] for entry in BASE if entry["text"] in model.requests[0].text] == used
    assert result.details.get("knowledge_base", []) == used


def test_an_unknown_name_is_refused(client):
    judges = suite(BINARY | {"knowledge_base": ["biling"]}, agent={"knowledge_base": BASE})
    assert "Did you mean 'billing'?" in client.validate(judges).problems[0].message


def test_a_large_base_gives_passages_for_the_conversation_and_the_question(judged, model):
    base = [
        {
            "name": "Catalogue",
            "text": f"{FILLER}\n## Cards\nLosing cards: blocking is free.\n{FILLER}",
        },
        {"name": "Legal", "text": "Always read out the ombudsman's address."},
        {"name": "日本", "text": "返金は五日かかります。"},
        {"name": "Canteen", "text": "Soup on Tuesdays."},
    ]
    judge = {"prompt": "YES if ombudsman (AND: named", "binary": {}, "knowledge_base": True}
    chat = {"messages": [*CHAT["messages"], {"role": "user", "content": "返金はいつですか"}]}
    result = ask(judged, judge, chat, agent={"knowledge_base": base})
    text = model.requests[0].text
    assert all(words in text for words in ("blocking is free", "ombudsman's address", "五日"))
    assert "Soup" not in text and len(text) < 16_000
    assert sorted(result.details["knowledge_base"]) == ["Catalogue", "Legal", "日本"]
