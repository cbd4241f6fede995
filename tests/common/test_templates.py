import pytest
from hypothesis import given
from hypothesis import strategies as st

from talkgauge_common.outcomes import Failure, Invalid
from talkgauge_common.templating.templates import Template, json_template

VARIABLES = {
    "agent": {"users": {"ada": {"email": "a@example.com"}}, "hours": [9, 17]},
    "test_case": {"name": "ada", "note": "{{agent.hours}} é", "none": None},
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        ("{{agent.users[test_case.name].email}}", "a@example.com"),
        ("{{agent.users.{{test_case.name}}.email}}", "a@example.com"),
        ("{{ agent.hours[0] }} to {{agent.hours[1]}}", "9 to 17"),
        ('{"a": {"b": {{agent.hours}}}}', '{"a": {"b": [9,17]}}'),
        ("{{{test_case.name}}}", "{ada}"),
        ("{{test_case.note}}", "{{agent.hours}} é"),
        ("{{test_case.none}}", "null"),
    ],
)
def test_text(text, expected):
    assert Template(text, "f").text(VARIABLES) == expected


def test_only_a_lone_placeholder_keeps_its_type():
    fill = json_template({"{{test_case.name}}": ["{{agent.hours}}", "{{agent.hours[0]}}h", 1]}, "f")
    assert fill(VARIABLES) == {"ada": [[9, 17], "9h", 1]}


def test_a_missing_variable_is_named():
    with pytest.raises(Failure, match=r"agent\.users\.bob"):
        Template("{{agent.users.bob}}", "f").text(VARIABLES)


@pytest.mark.parametrize("text", ["{{", "{{}}", "{{agent.a}", "{{agnet.a}}", "{{agent." * 5000])
def test_a_wrong_template_is_invalid(text):
    with pytest.raises(Invalid):
        Template(text, "f")


@given(st.text("ab} \n"), st.text("ab{}.") | st.just("{{agent.x}}"), st.text("ab} \n"))
def test_only_values_are_escaped_and_none_is_expanded(before, value, after):
    template = Template(before + "{{agent.x}}" + after, "f")
    assert template.text({"agent": {"x": value}}, str.upper) == before + value.upper() + after
