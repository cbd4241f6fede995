"""Finds the times, dates and amounts in text whose numbers are in digits (see `with_digits`)."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import lru_cache

from talkgauge_common.conversation.spoken_numbers import LANGUAGES, base_language

DAY_SECONDS = 86_400


@dataclass(frozen=True, slots=True)
class Time:
    """A time of day in a text."""

    start: int
    end: int
    seconds: int
    """Since midnight."""
    either_half: bool
    """Nothing says whether it is before or after noon."""
    is_certain: bool
    """False where the numbers may mean something else, as "8 30" may."""


@dataclass(frozen=True, slots=True)
class Date:
    """A date in a text."""

    start: int
    end: int
    year: int | None
    month: int
    day: int


@dataclass(frozen=True, slots=True)
class Amount:
    """A sum of money in a text."""

    start: int
    end: int
    value: Decimal
    currency: str
    """Its symbol, or empty for cents alone."""
    spoken_as_hundreds: Decimal | None = None
    """The other reading of "1 35 dollars", whose value is 1.35."""


# Not \b, which finds no edge in scripts without spaces.
_BEGIN, _END = r"(?<![a-zà-ÿ])", r"(?![a-zà-ÿ])"
_NUMBER_BEGINS, _NUMBER_ENDS = r"(?<![\d$€£¥₹])(?<!\d[.:/])", r"(?![\dº%]|[.:/]\d)"

_AM = r"a\.? ?m\b\.?|in the morning|de la (?:mañana|madrugada)|du matin|morgens|da manhã|di mattina"
_PM = (
    r"p\.? ?m\b\.?|(?:in the|this) (?:afternoon|evening)|at night|tonight|de la (?:tarde|noche)"
    r"|du soir|de l'après-midi|nachmittags|abends|da (?:tarde|noite)|di sera|del pomeriggio"
)
_AM_BEFORE, _PM_BEFORE = "午前|上午|早上|凌晨|सुबह", "午後|下午|晚上|शाम|दोपहर|रात"
_O_CLOCK = rf"(?:o'? ?clock|uhr|heures?|h|en punto){_END}|時(?!間)|[点點]|बजे"
_AT = r"at|by|from|until|till|between|around|las?|às|à|um|alle"
# Minutes, where they are said before the hour and after it.
_BEFORE_HOUR = {
    **dict.fromkeys(("half past", "साढ़े"), 30),
    **dict.fromkeys(("quarter past", "quarter after", "viertel nach", "सवा"), 15),
    **dict.fromkeys(("quarter to", "quarter till", "quarter of", "viertel vor", "पौने"), -15),
    "halb": -30,
}
_AFTER_HOUR = {
    **dict.fromkeys(("y media", "et demie", "e meia", "e mezza", "半"), 30),
    **dict.fromkeys(("y cuarto", "et quart", "e 1 quarto"), 15),
    **dict.fromkeys(("menos cuarto", "moins le quart", "meno 1 quarto"), -15),
}
_NAMED_HOURS = {
    **dict.fromkeys(("noon", "midday", "mediodía", "midi", "meio-dia", "mezzogiorno"), 12),
    **dict.fromkeys(("midnight", "medianoche", "minuit", "mitternacht", "meia-noite"), 0),
}
_TIME = re.compile(
    rf"""
    (?P<at>{_BEGIN}(?:{_AT.replace(" ", "[ ]")})[ ])?
    (?:(?:(?P<am_before>{_AM_BEFORE})|(?P<pm_before>{_PM_BEFORE}))[ ]?)?
    (?:{_BEGIN}(?P<before>{"|".join(_BEFORE_HOUR).replace(" ", "[ ]")})[ ]
      |{_NUMBER_BEGINS}(?P<offset>\d\d?(?=[ ]minute)|5|10|20|25)(?:[ ]minute[sn]?)?
       [ ](?P<direction>past|after|nach|to|till|vor)[ ])?
    (?:{_BEGIN}(?:12[ ])?(?P<named>{"|".join(_NAMED_HOURS)}){_END}
      |{_NUMBER_BEGINS}(?P<hour>[01]?\d|2[0-4])
       (?:[ ]?(?P<clock>{_O_CLOCK.replace(" ", "[ ]")}))?
       (?:[ ]?(?P<after>{"|".join(_AFTER_HOUR).replace(" ", "[ ]")})
         |(?P<joint>[:. -]|(?<!\d)|(?=\d\d[ ]?[ap]\.?[ ]?m\b)|[ ](?:y|e|menos|moins|meno)[ ])
          (?P<minute>[0-5]\d|(?<=[^\d:. -])\d|(?<=[a-z][ ])\d)(?::(?P<second>[0-5]\d))?分?)?
       {_NUMBER_ENDS})
    (?:[ ]?(?:uhr|h){_END})?
    (?:,?[ ]?(?:(?P<am>{_AM.replace(" ", "[ ]")})|(?P<pm>{_PM.replace(" ", "[ ]")})))?
    """,
    re.VERBOSE | re.IGNORECASE,
)

_CURRENCIES = {
    "$": r"dollars?|bucks|usd|d[oó]lar(?:es)?|pesos?|美元|ドル|डॉलर",
    "€": r"euros?|eur|欧元|ユーロ",
    "£": r"pounds?|gbp|quid",
    "¥": r"yen|yuan|円|元|块",
    "₹": r"rupees?|inr|रुपये|रुपए",
    "R$": r"reais",
}
_CENTS = r"cents?|pence|centavos?|c[eé]ntimos?|centimes?|paise"
_SUM = r"\d{1,30}(?:\.\d{1,30})?"
_AMOUNT = re.compile(
    rf"(?P<minus>(?<![\w-])-|\b(?:minus|negative) )?"
    rf"(?:(?P<symbol>R\$|[$€£¥₹]|\b(?:usd|eur|gbp|inr)) ?(?P<after_symbol>-?{_SUM})"
    rf"|(?<![\d.])(?P<sum>{_SUM})(?: (?P<decimals>\d\d))? ?"
    rf"(?P<name>[$€£¥₹](?!\d)|(?:{'|'.join(_CURRENCIES.values())}){_END})"
    rf"(?:,?(?: and| con| y| et| e| und)? (?P<cents>\d\d?) (?:{_CENTS}){_END}"
    rf"| (?P<bare_cents>\d\d)(?= *(?:[,;!?]|\.(?!\d)|$)))?"
    rf"|(?<![\d.])(?P<only_cents>\d{{1,9}}) ?(?:¢|(?:{_CENTS}){_END}))",
    re.IGNORECASE,
)


def times(text: str) -> Iterator[Time]:
    """In order. A number alone counts only after a word such as "at"."""
    at = 0
    while found := _TIME.search(text, at):
        at = found.end()
        if found["direction"] in ("to", "till") and _is_range(text, found):
            # As in "from 10 to 5", which is two times.
            hour = int(found["offset"])
            yield Time(*found.span("offset"), hour * 3600, hour <= 12, is_certain=False)
            at = found.start("direction")
        elif time := _time(found, text):
            yield time


def dates(text: str, language: str = "en") -> Iterator[Date]:
    """In order. 3/4/2025 is read in the order that the language uses, such as `en` or `en-GB`."""
    pattern, months, month_first = _date_rules(language)
    for found in pattern.finditer(text):
        parts = {name[:-1]: value for name, value in found.groupdict().items() if value}
        if "first" in parts:
            first, second = int(parts["first"]), int(parts["second"])
            in_order = second > 12 or (month_first and first <= 12)
            month, day = (first, second) if in_order else (second, first)
        else:
            name = parts["month"].lower()
            month, day = months.get(name) or int(name), int(parts["day"])
        year = int(parts["year"].replace(" ", "")) if "year" in parts else None
        if 1 <= month <= 12 and 1 <= day <= 31:
            yield Date(*found.span(), year + 2000 if year and year < 100 else year, month, day)


def amounts(text: str) -> Iterator[Amount]:
    """In order. Only sums that name a currency, or cents."""
    for found in _AMOUNT.finditer(text):
        cents = found["cents"] or found["bare_cents"] or found["decimals"] or found["only_cents"]
        value = Decimal(found["after_symbol"] or found["sum"] or 0) + Decimal(cents or 0) / 100
        name = found["symbol"] or found["name"] or ""
        symbols = (s for s, names in _CURRENCIES.items() if re.fullmatch(names, name, re.I))
        value = -value if found["minus"] else value
        other = value * 100 if found["decimals"] else None
        yield Amount(*found.span(), value, next(symbols, name), other)


def _is_range(text: str, found: re.Match[str]) -> bool:
    before = text[max(found.start() - 12, 0) : found.start("offset")].lower()
    return "minute" not in found[0] and bool(re.search(r"\b(from|open|are|hours) $", before))


def _time(found: re.Match[str], text: str) -> Time | None:
    start = found.end("at") if found["at"] else found.start()
    hour = _NAMED_HOURS[found["named"].lower()] if found["named"] else int(found["hour"])
    minutes = int(found["minute"] or 0) * (-1 if "m" in (found["joint"] or "") else 1)
    minutes += _BEFORE_HOUR.get((found["before"] or "").lower(), 0)
    minutes += _AFTER_HOUR.get((found["after"] or "").lower(), 0)
    if found["offset"]:
        later = found["direction"].lower() in ("past", "after", "nach")
        minutes += int(found["offset"]) * (1 if later else -1)
    am, pm = found["am"] or found["am_before"], found["pm"] or found["pm_before"]
    words = any(found[name] for name in ("named", "clock", "before", "after"))
    certain = bool(am or pm or words or found["joint"] == ":")
    in_range = _RANGE_FOLLOWS.match(text, found.end()) or _RANGE_PRECEDES.search(
        text, max(start - 24, 0), start
    )
    if not (certain or found["minute"] or found["offset"] or found["at"] or in_range):
        return None
    if not certain and _UNIT_FOLLOWS.match(text, found.end()):
        return None
    if (am or pm) and hour <= 12:
        hour = hour % 12 + (12 if pm else 0)
    on_24_hours = found["named"] or found["hour"][0] == "0" or hour > 12
    seconds = (hour * 3600 + minutes * 60 + int(found["second"] or 0)) % DAY_SECONDS
    return Time(start, found.end(), seconds, not (am or pm or on_24_hours), certain)


_RANGE_FOLLOWS = re.compile(r"(?i) ?(?:to|till|until|-) ?\d\d?(?![\d.])")
_RANGE_PRECEDES = re.compile(rf"(?i)(?:\d|{_AM}|{_PM}|noon) ?(?:to|till|until|and|-) ?$")
_UNIT_FOLLOWS = re.compile(
    rf"(?i) (?:{'|'.join(_CURRENCIES.values())}|{_CENTS}|percent|(?:business )?days?|weeks?"
    rf"|months?|years?|hours?|minutes?|people){_END}| \d"
)


@lru_cache(64)
def _date_rules(language: str) -> tuple[re.Pattern[str], dict[str, int], bool]:
    """The pattern, each month's names and whether the month comes first, from ICU."""
    from icu4py.messageformat import MessageFormat

    def written(skeleton: str, locale: str, month: int) -> str:
        day = datetime(2001, month, 22, 12)
        return MessageFormat(f"{{day, date, ::{skeleton}}}", locale).format({"day": day})

    locale = language.replace("-", "_") if base_language(language) in LANGUAGES else "en"
    months = {"sept": 9}
    for month in range(1, 13):
        for code in ("en", locale):
            for skeleton in ("MMMM", "MMM", "MMMMd"):
                name = max(written(skeleton, code, month).replace("22", " ").split(), key=len)
                if not re.search(r"\d", name):
                    months[name.lower().rstrip(".")] = month
    name = "|".join(map(re.escape, sorted(months, key=len, reverse=True)))
    # A year may be said as two numbers, as in "twenty twenty-five".
    year = r"(?:19|20) ?\d\d(?![\d:])"
    forms = (
        r"(?P<year1>\d{4})[-/](?P<month1>\d\d?)[-/](?P<day1>\d\d?)(?!\d)",
        r"(?:(?P<year2>\d{4})年)?(?P<month2>\d\d?)月(?P<day2>\d\d?)[日号]",
        r"(?P<first3>\d\d?)[-/.](?P<second3>\d\d?)[-/.](?P<year3>\d{4}|\d\d)(?![\d-])",
        r"(?P<first4>\d\d?)/(?P<second4>\d\d?)(?![\d/])",
        rf"{_BEGIN}(?P<month5>{name})\.? (?:the )?(?!{year})(?P<day5>\d\d?)(?![\d:])º?"
        rf"(?:,? (?:of )?(?P<year5>{year}))?",
        rf"(?P<day6>\d\d?)[º.]?(?: of| de)?[ -](?P<month6>{name}){_END}"
        rf"(?:\.?,?(?: of| de)?[ -](?P<year6>{year}))?",
    )
    numeric = written("Md", locale, 11)
    pattern = re.compile(rf"(?<!\d)(?:{'|'.join(forms)})", re.IGNORECASE)
    return pattern, months, numeric.find("11") < numeric.find("22")
