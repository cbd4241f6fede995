"""Builds an API request from its templates. A value stays data wherever it lands."""

import html
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urlencode

from talkgauge import jsontext
from talkgauge.v1.check_pb2 import ApiState
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT
from talkgauge_checks.settings import HEADER_NAME
from talkgauge_common.fetcher import parse_url
from talkgauge_common.outcomes import Failure, Invalid
from talkgauge_common.templating.paths import as_text
from talkgauge_common.templating.templates import Template, json_template

if TYPE_CHECKING:
    import httpx

Variables = Mapping[str, Any]

_JSON, _FORM = "application/json", "application/x-www-form-urlencoded"
_PRINTABLE = bytes(range(0x20, 0x7F))
_RESERVED_HEADERS = re.compile(
    "host|connection|upgrade|expect|te|(accept|content|transfer)-encoding|content-length"
)


class ApiRequest:
    """An `api_state` metric's request, as templates."""

    def __init__(self, spec: ApiState) -> None:
        self.method = "POST" if spec.method == ApiState.METHOD_POST else "GET"
        self._url = _url_template(spec.url.strip())
        given = {name.strip().lower(): value for name, value in spec.headers.items()}
        self._headers = {name: _header_template(name, value) for name, value in given.items()}
        self._defaults = {"accept": f"{_JSON}, */*;q=0.5"}
        self._body: Callable[[Variables], str] = lambda _: ""
        if spec.body_json:
            if self.method == "GET":
                raise Invalid("body", "a GET has no body. Set method to POST")
            content_type = given.get("content-type", "").lower()
            self._defaults["content-type"], self._body = _body(spec.body_json, content_type)

    def url(self, variables: Variables) -> "httpx.URL":
        text = self._url.text(variables, _for_url)
        # Encoded or not, a server may resolve these, and so leave the path that was written.
        segments = re.split(r"[/\\;]", unquote(re.split("[?#]", text)[0]))
        if "." in segments or ".." in segments:
            raise Failure(ERROR_CODE_INVALID_INPUT, "the URL's path has a '.' or '..' segment")
        try:
            return parse_url(text)
        except ValueError as error:
            raise Failure(ERROR_CODE_INVALID_INPUT, f"with its values, the URL {error}") from None

    def headers(self, variables: Variables) -> dict[str, str]:
        return self._defaults | {
            name: quote(template.text(variables), _PRINTABLE).strip()
            for name, template in self._headers.items()
        }

    def body(self, variables: Variables) -> bytes | None:
        return self._body(variables).encode() if self.method == "POST" else None


def _for_url(value: str) -> str:
    return quote(value, safe="")


def _url_template(text: str) -> Template:
    template = Template(text, "url")
    written, templated, _ = text.partition("{{")
    if templated and not re.match("[^/?#]*//[^/?#]+[/?]", written):
        raise Invalid("url", "write out its scheme, host and port: a template cannot set them")
    try:
        parse_url(written)
    except ValueError as error:
        raise Invalid("url", str(error)) from None
    return template


def _header_template(name: str, value: str) -> Template:
    if not re.fullmatch(HEADER_NAME, name, re.ASCII):
        raise Invalid("headers", f"{name!r:.60} is not a header's name")
    if _RESERVED_HEADERS.fullmatch(name):
        raise Invalid(f"headers.{name}", "is set by talkgauge")
    return Template(value.strip(), f"headers.{name}")


def _body(text: str, content_type: str) -> tuple[str, Callable[[Variables], str]]:
    """The content type to send unless one is given, and what writes the body."""
    body = jsontext.loads(text)
    if isinstance(body, str) and re.match(r"\s*(\[|\{(?!\{))", body):
        # JSON written as text is parsed first, so that no value can change its shape.
        with suppress(ValueError):
            body = jsontext.loads_shallow(body)
        if isinstance(body, str):
            reason = "is not valid JSON. Put each {{...}} in quotes: alone, it keeps its type"
            raise Invalid("body", reason)
    if isinstance(body, str) and "json" not in content_type:
        template = Template(body, "body")
        if content_type or not template.is_placeholder:
            escape: Callable[[str], str] = html.escape if "xml" in content_type else str
            escape = _for_url if _FORM in content_type else escape
            return "text/plain; charset=utf-8", lambda variables: template.text(variables, escape)
    fill = json_template(body, "body")
    if _FORM not in content_type:
        return _JSON, lambda variables: jsontext.dumps(fill(variables))
    if not isinstance(body, dict):
        raise Invalid("body", "a form needs keys and values")
    return _FORM, lambda variables: urlencode({k: as_text(v) for k, v in fill(variables).items()})
