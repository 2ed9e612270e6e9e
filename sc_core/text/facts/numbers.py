"""Numbers, in digits or in words, and ids: whatever else has a digit in it."""

import re
from collections.abc import Iterator

import regex

from sc_core.text.facts.code import is_alias

_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
#: `first` and `second` are mostly ordinary words.
_ORDINALS = "third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_SMALL = (
    {word: value for value, word in enumerate(_UNITS.split())}
    | {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
    | {word: value for value, word in enumerate(_ORDINALS.split(), 3)}
)
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_NUMBER_WORDS = {*_SMALL, *_SCALES}
#: Most lines have none, which this tells far sooner than the patterns for facts do.
DIGIT = re.compile(r"\d")
_LETTERS = re.compile("[a-z]+")
_NUMBER_WORD = rf"(?:{'|'.join([*_SMALL, *_SCALES])})\b"
_SPELLED = regex.compile(
    rf"""
    \b (?! (?<=\b(?:no|the|this|that|which|each|any|every)\ ) one\b | one\ (?:of|another)\b )
    {_NUMBER_WORD} (?: (?:[\ -] | (?<=hundred|thousand)\ and\ ) {_NUMBER_WORD} ){{0,12}}
    """,
    regex.VERBOSE | regex.IGNORECASE,
)
_LETTER = r"[\p{Latin}\p{Cyrillic}\p{Greek}_]"
_WITH_DIGIT = rf"{_LETTER}*+\d(?:{_LETTER}|\d)*+"
_CODE = rf"[A-Z]++(?!{_LETTER}|\d)"
# The pieces of an id stay together, so that one cannot be put together from known pieces.
_WRITTEN = regex.compile(
    rf"""
    (?<!{_LETTER}|\d) (?:
        (?:\+\d{{1,3}}\ ?)? \(\d{{2,4}}\)\ ?\d{{2,}}+ (?:[\ -]\d{{2,}}+)+    # (020) 7946 0958
        | \+\d{{1,3}} (?:[\ -]\d++){{2,}}                                    # +44 20 7946 0958
        | (?:[A-Z]{{2}}\d\d\ )? \d{{2,}}+ (?:\ \d{{2,}}+)+ (?![.,:/-]\d|{_LETTER})  # 4471 2093
        | (?:(?<![\w)\]])-(?=\d))? (?:{_CODE}-){{0,3}} {_WITH_DIGIT}
          (?: (?:[-/]|(?<=\d)[.,:](?=\d)) {_WITH_DIGIT} | -{_CODE} | -[a-f]{{4,}}+(?=-\w*\d) )*+
    )
    """,
    regex.VERBOSE,
)
#: With a unit or an ending, as in `5km` and `3rd`.
_AMOUNT = regex.compile(r"(-?)(\d{1,3}(?:,\d{3})++|\d++)(?:\.(\d++))?\p{Ll}{0,3}")
_DECIMAL_COMMA = regex.compile(r"(\d{1,3}(?:\.\d{3})++|\d++)(?:,(\d++))?")
_DATE = regex.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})(?:T[\d:.+-]+Z?)?|\d\d?(?::\d\d)+"
    r"|(?:1\d|20)\d\d-(?:1\d|20)\d\d"
)
_IP_ADDRESS = regex.compile(r"\d{1,3}(?:\.\d{1,3}){3}")
#: Such as `100GB`, `20x8` and `80cm/2`.
_MEASURE = regex.compile(r"-?[\d.,]{1,6}\p{L}{0,3}(?:(?:[-/]|(?<=x))[\d.,]{1,6}\p{L}{0,3}){0,3}")
#: A whole number with so many digits, the zeros at its end aside, is seldom the result of a sum.
LONG_NUMBER = 6
#: The fewest digits in a phone number, and in an id that also has letters.
PHONE_DIGITS, CODE_DIGITS = 7, 3


def known_in(text: str) -> set[str]:
    """Every way to read its numbers and ids, and their parts, as `foreign` looks them up."""
    known = {_spelled_key(phrase) for phrase in _spelled_in(text)}
    for written in set(_WRITTEN.findall(text)):
        parts = [*regex.split(r"[-/:, ]", written), *regex.findall(r"\d+", written)]
        if amount := _AMOUNT.fullmatch(written):
            # The 5 of 12.5 is not a number of its own, but `100,200` may be a list.
            parts = written.lstrip("-").split(",") if amount[3] is None else [written.lstrip("-")]
        known.update(map(_key, (written, *parts)))
        if european := _DECIMAL_COMMA.fullmatch(written):
            known.add(_key(f"{european[1].replace('.', '')}.{european[2] or 0}"))
    return known


def foreign(line: str, known: set[str], whole_text: str) -> list[str]:
    found = [
        written
        for written in written_in(line)
        if _key(written) not in known and not is_alias(written, whole_text)
    ]
    return found + [each for each in _spelled_in(line) if _spelled_key(each) not in known]


def written_in(text: str) -> Iterator[str]:
    for written in _WRITTEN.findall(text) if DIGIT.search(text) else ():
        is_list = not (_AMOUNT.fullmatch(written) or _DECIMAL_COMMA.fullmatch(written))
        yield from written.split(",") if is_list else [written]


def _spelled_in(text: str) -> list[str]:
    """Most lines have no such word, which a set tells far sooner than the pattern does."""
    has_one = not _NUMBER_WORDS.isdisjoint(_LETTERS.findall(text.lower()))
    return _SPELLED.findall(text) if has_one else []


def is_identifier(written: str) -> bool:
    """Whether it is a long number, a phone number or an id, and so no amount, date or sum."""
    groups = regex.findall(r"\d+", written)
    digits = "".join(groups)
    if not digits or _DATE.fullmatch(written):
        return False
    if _AMOUNT.fullmatch(written) or _DECIMAL_COMMA.fullmatch(written):
        is_whole = len(groups) == 1
        return is_whole and len(digits.rstrip("0")) >= LONG_NUMBER
    if written.startswith(("+", "(")) or _IP_ADDRESS.fullmatch(written):
        return True
    if regex.search(r"\p{L}", written):
        return len(digits) >= CODE_DIGITS and not _MEASURE.fullmatch(written)
    if len(digits) < PHONE_DIGITS or not regex.fullmatch(r"[\d -]+|\d+(?:\.\d+){2,}", written):
        return False
    # `1500-300` is a subtraction: it starts from a round number, and leaves something.
    first, *others = (float(group) for group in groups)
    return not ("-" in written and groups[0].endswith("0") and first > sum(others))


def is_in_equation(written: str, text: str) -> bool:
    """As both numbers are in `16128-3294=12834`."""
    number = regex.escape(written)
    return bool(regex.search(rf"{number}\)? ?[=*+] ?[$<(]*\d|\d\)? ?[=*+] ?[$<(]*{number}", text))


def _key(written: str) -> str:
    """The same for `1,200` and `1200.00`, and for `4471-2093` and `4471 2093`."""
    if amount := _AMOUNT.fullmatch(written):
        sign, whole, fraction = amount[1], amount[2].replace(",", ""), amount[3] or ""
        if len(whole) == 2:  # The `05` of a date. Longer ones with a zero in front are ids.
            whole = whole.removeprefix("0")
        return f"{sign}{whole}.{fraction.rstrip('0')}".removesuffix(".")
    if european := _DECIMAL_COMMA.fullmatch(written):
        return _key(f"{european[1].replace('.', '')}.{european[2] or 0}")
    # `1-2` and `3/4` are not 12 and 34.
    joint = "" if is_identifier(written) else " "
    return joint.join(regex.findall(r"[^\W_]+", written.casefold()))


def _spelled_key(phrase: str) -> str:
    """Its digits. Numbers in a row, as in `four four seven`, are written one after the other."""
    earlier, total, group = "", 0, None
    for word in regex.findall(r"\w+", phrase.lower()):
        if scale := _SCALES.get(word):
            group = (group or 1) * scale
            if scale > 100:
                total, group = total + group, None
        elif (value := _SMALL.get(word)) is not None:
            room = 10 if value < 10 else 100
            if group is not None and (group < 20 or group % room):
                earlier, total, group = f"{earlier}{total + group}", 0, None
            group = (group or 0) + value
    return f"{earlier}{total + (group or 0)}"
