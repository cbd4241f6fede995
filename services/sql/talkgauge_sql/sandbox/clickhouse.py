"""Common ClickHouse functions that sqlglot leaves as they are, or gives another meaning."""

import re

import sqlglot
from sqlglot import exp

# DuckDB's SQL, in which $a and $b are the arguments.
_FUNCTIONS = {
    r"toFloat(32|64)": "CAST($a AS DOUBLE)",
    r"toFloat(32|64)OrNull": "TRY_CAST($a AS DOUBLE)",
    r"toFloat(32|64)OrZero": "coalesce(TRY_CAST($a AS DOUBLE), 0)",
    r"toU?Int\d+": "CAST(trunc(CAST($a AS DOUBLE)) AS BIGINT)",
    r"toU?Int\d+OrNull": "TRY_CAST($a AS BIGINT)",
    r"toU?Int\d+OrZero": "coalesce(TRY_CAST($a AS BIGINT), 0)",
    "toString": "CAST($a AS VARCHAR)",
    "intDiv": "(($a) // ($b))",
    "uniqExact": "count(DISTINCT $a)",
    "uniq(Exact)?If": "count(DISTINCT $a) FILTER (WHERE $b)",
    "sumIf": "coalesce(sum($a) FILTER (WHERE $b), 0)",
    "avgIf": "avg($a) FILTER (WHERE $b)",
    "minIf": "min($a) FILTER (WHERE $b)",
    "maxIf": "max($a) FILTER (WHERE $b)",
    "groupArray": "list($a)",
    "empty": "(len($a) = 0)",
    "notEmpty": "(len($a) > 0)",
    "lengthUTF8": "len($a)",
    "lowerUTF8": "lower($a)",
    "positionCaseInsensitive(UTF8)?": "strpos(lower($a), lower($b))",
    "JSONHas": "json_exists($a, $b)",
    "JSONExtractInt": "coalesce(TRY_CAST(json_extract_string($a, $b) AS BIGINT), 0)",
    "JSONExtractFloat": "coalesce(TRY_CAST(json_extract_string($a, $b) AS DOUBLE), 0)",
    "JSONExtractBool": "coalesce(json_extract_string($a, $b) = 'true', false)",
}
# That of an array is its number of items, and that of text its number of bytes.
_LENGTH = "if(ends_with(typeof($a), ']'), len($a), strlen(CAST($a AS VARCHAR)))"
_EXACT = "list_sort(list($a))[least(CAST(floor($b * count($a)) AS BIGINT) + 1, count($a))]"


def adapt(tree: exp.Expr) -> None:
    """Replace such calls in a parsed query, innermost first."""
    for call in reversed(list(tree.find_all(exp.Func))):
        if (new := _adapted(call)) is not None:
            call.replace(new)


def _adapted(call: exp.Func) -> exp.Expr | None:
    if isinstance(call, exp.Length) and call.args.get("binary"):
        return _filled(_LENGTH, [call.this])
    # ClickHouse's estimates are exact on as few rows as a conversation has, and DuckDB's are not.
    if isinstance(call, exp.ApproxDistinct):
        return _filled(_FUNCTIONS["uniqExact"], [call.this])
    if isinstance(call, exp.Quantile):
        template = "quantile_cont($a, $b)" if isinstance(call, exp.ApproxQuantile) else _EXACT
        return _filled(template, [call.this, call.args["quantile"]])
    if not isinstance(call, exp.Anonymous | exp.AnonymousAggFunc):
        return None
    given = call.expressions
    if call.name == "multiIf" and len(given) % 2:
        cases = [exp.If(this=a, true=b) for a, b in zip(given[:-1:2], given[1::2], strict=True)]
        return exp.Case(ifs=cases, default=given[-1])
    for names, template in _FUNCTIONS.items():
        if re.fullmatch(names, call.name) and len(given) == len(set(re.findall(r"\$.", template))):
            return _filled(template, given)
    return None


def _filled(template: str, given: list[exp.Expr]) -> exp.Expr:
    filled = sqlglot.parse_one(template, "duckdb")
    for place in list(filled.find_all(exp.Placeholder)):
        place.replace(given["ab".index(place.name)].copy())
    return filled
