"""Random documents with their schemas, each written with one of the slips that models make."""

import json
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

KEYS = (
    *("town", "first_name", "order_id", "total", "unit_price", "note", "is_paid", "seats"),
    *("home_page", "zip_code", "items", "status", "due_date", "tags", "owner", "file_path"),
)
OPTIONS = ("open", "in_progress", "on_hold", "closed")
PLAIN_TEXTS = ("Ghent", "Ada Lovelace", "a quiet room", "Zürich", "東京", "2026-03-01", "9000")
#: Each looks like syntax, or like a value of another type.
HARD_TEXTS = (
    *("O'Brien", 'the "old" mill', "one, two", "note: none", "two\nlines", "{name}", "[1]", ""),
    *("https://example.org/a#b", "C:\\docs\\a.txt", "007", "true", "/* kept */", " padded ", "😀"),
)
HARD_NUMBERS = (Decimal("0.1000000000000000001"), Decimal("1.50"), Decimal("-2.5E-7"))
#: The share of texts and numbers that are hard ones.
HARD_SHARE = 0.2
DEEPEST = 2


class Option(str):
    """One of an enum's values."""


@dataclass(frozen=True)
class Raw:
    """Written as it stands."""

    text: str


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


@dataclass(frozen=True)
class Style:
    """How a document is written. The default is valid JSON."""

    key: Callable[[str], str] = _quoted
    text: Callable[[str], str] = _quoted
    #: Changes each value before it is written.
    recast: Callable[[Any], Any] = lambda item: item
    comma: str = ", "
    colon: str = ": "
    #: What follows the last item of a list or an object.
    last: str = ""

    def write(self, item: Any) -> str:
        if isinstance(item, dict):
            members = (self.key(key) + self.colon + self._inner(item[key]) for key in item)
            return "{" + self.comma.join(members) + self.last + "}"
        if isinstance(item, list):
            return "[" + self.comma.join(map(self._inner, item)) + self.last + "]"
        if isinstance(item, Raw):
            return item.text
        if isinstance(item, str):
            return self.text(str(item))
        return str(item) if isinstance(item, Decimal) else json.dumps(item)

    def _inner(self, item: Any) -> str:
        return self.write(self.recast(item))


valid = Style().write
Slip = Callable[[dict[str, Any], random.Random], str]


def _styled(**changes: Any) -> Slip:
    return lambda document, _: replace(Style(), **changes).write(document)


def _wrapped(*templates: str) -> Slip:
    return lambda document, rng: rng.choice(templates).replace("@", valid(document))


def _recast(types: Any, change: Callable[[Any], Any]) -> Slip:
    return _styled(recast=lambda item: change(item) if type(item) in types else item)


def _once(pattern: str, replacement: str) -> Slip:
    """At one of the places between values that match."""

    def slip(document: dict[str, Any], rng: random.Random) -> str:
        # Marks that no text holds, so that a comma inside a string is left alone.
        text = Style(comma="\1", colon="\2").write(document)
        if places := list(re.finditer(pattern, text)):
            found = rng.choice(places)
            text = text[: found.start()] + found.expand(replacement) + text[found.end() :]
        return text.replace("\1", ", ").replace("\2", ": ")

    return slip


def _camel(key: str) -> str:
    return _quoted(re.sub(r"_(.)", lambda letter: letter[1].upper(), key))


def _unquoted(text: str) -> str:
    return text if re.fullmatch(r"[^\W\d]\w*( \w+)*", text) and text != "true" else _quoted(text)


def _in(opener: str, closer: str) -> Callable[[str], str]:
    return lambda text: opener + _quoted(text)[1:-1] + closer


def _as_number(text: str) -> Any:
    return Raw(text) if re.fullmatch(r"[1-9]\d*", text) else text


def _cut(document: dict[str, Any], rng: random.Random) -> str:
    text = valid(document)
    return rng.choice(["", "```json\n"]) + text[: rng.randrange(1, len(text) - 1)]


def _without_a_field(document: dict[str, Any], rng: random.Random) -> str:
    lost = rng.choice(list(document))
    return valid({key: item for key, item in document.items() if key != lost})


def _with_a_key_twice(document: dict[str, Any], rng: random.Random) -> str:
    key = rng.choice(list(document))
    others = {str: "Lille", Option: "open", int: 1, Decimal: 1, bool: not document[key]}
    other = others.get(type(document[key]), [])
    return f"{valid(document)[:-1]}, {_quoted(key)}: {valid(other)}}}"


#: The document can be read back from each of these, but for a rare text with two readings.
SLIPS: dict[str, Slip] = {
    "fence": _wrapped("```json\n@\n```", "```\n@\n```", "```JSON\r\n@\r\n```\r\n", "`@`"),
    "chatter": _wrapped("Sure! Here it is: @", "@\n\nHope this helps.", "Result:\n```\n@\n```\nOK"),
    "tags": _wrapped("<answer>@</answer>", "<think>Is it {}? No.</think>\n@", "@<|im_end|>"),
    "byte-order mark": _wrapped("\ufeff@"),
    "given twice": _wrapped("@@", "@\n@"),
    "in a list": _wrapped("[@]"),
    "spare bracket": _wrapped("@}", "@]"),
    "encoded twice": lambda document, _: _quoted(valid(document)),
    "trailing comma": _styled(last=","),
    "missing comma": _once("\1", " "),
    "line breaks for commas": _styled(comma="\n"),
    "doubled comma": _once("\1", ",, "),
    "semicolons": _styled(comma="; "),
    "missing colon": _once("\2", " "),
    "equals signs": _styled(colon=" = "),
    "line comments": _styled(comma=", // next\n"),
    "block comments": _styled(colon=": /* it's this */ "),
    "Python's repr": _styled(key=repr, text=repr),
    "Python's constants": _recast((bool, type(None)), lambda item: Raw(repr(item))),
    "single quotes": _styled(key=_in("'", "'"), text=_in("'", "'")),
    "curly quotes": _styled(key=_in("“", "”"), text=_in("“", "”")),
    "unquoted keys": _styled(key=str),
    "unquoted texts": _styled(text=_unquoted),
    "unescaped texts": _styled(text=lambda text: f'"{text}"'),
    "Markdown's escapes": lambda document, _: valid(document).replace("_", "\\_"),
    "quoted numbers": _recast((int, Decimal), valid),
    "quoted booleans": _recast((bool,), lambda item: str(item)),
    "numbers for texts": _recast((str,), _as_number),
    "item for a list": _recast((list,), lambda item: item[0] if len(item) == 1 else item),
    "list for an item": _recast((str, int), lambda item: Raw(valid([item]))),
    "quoted lists and objects": _recast((list, dict), valid),
    "enum's spelling": _recast((Option,), lambda item: item.replace("_", " ").title()),
    "key's spelling": _styled(key=_camel),
}
#: These texts no longer show what was meant, so a repair is right only by luck.
LOSSES: dict[str, Slip] = {
    "cut off": _cut,
    "cut off before its last bracket": lambda document, _: valid(document)[:-1],
    "missing field": _without_a_field,
    "key given twice": _with_a_key_twice,
    "null for a value": _recast((str, int), lambda _: None),
    "ellipsis for items": _recast((list,), lambda item: Raw(f"[{valid(item[0])}, ...]")),
    "fraction for an integer": _recast((int,), lambda item: Raw(f'"{item}.5"')),
    "number with a unit": _recast((int,), lambda item: f"{item}k"),
    "unknown option": _recast((Option,), lambda _: "pending"),
}


@dataclass(frozen=True)
class Case:
    schema: dict[str, Any]
    document: dict[str, Any]
    text: str

    def is_right(self, text: str, number: type = Decimal) -> bool:
        """Whether the text holds the document's values, with fractions read as `number`."""
        found = json.loads(text, parse_float=number)
        wanted = json.loads(valid(self.document), parse_float=number)
        return _comparable(found) == _comparable(wanted)


def _comparable(item: Any) -> Any:
    if isinstance(item, dict):
        return {key: _comparable(each) for key, each in item.items()}
    if isinstance(item, list):
        return list(map(_comparable, item))
    return (isinstance(item, bool), item)  # Python takes true for 1.


def cases(kind: str, seed: int) -> Iterator[Case]:
    """Without end. A document that has no place for this kind of slip is passed over."""
    rng = random.Random(f"{kind} {seed}")
    while True:
        schema = _object_schema(rng, 0)
        document = _instance(schema, rng)
        text = (SLIPS | LOSSES)[kind](document, rng)
        if text != valid(document):
            yield Case(schema, document, text)


def _object_schema(rng: random.Random, depth: int) -> dict[str, Any]:
    keys = rng.sample(KEYS, rng.randint(2, 5))
    properties = {key: _schema(rng, depth + 1) for key in keys}
    closed = {"required": keys, "additionalProperties": False}
    return {"type": "object", "properties": properties} | closed


def _schema(rng: random.Random, depth: int) -> dict[str, Any]:
    kinds = ["string", "string", "integer", "number", "boolean", "enum", "nullable"]
    kind = rng.choice(kinds + ["array", "object"] * (depth <= DEEPEST))
    if kind == "object":
        return _object_schema(rng, depth)
    if kind == "array":
        return {"type": "array", "items": _schema(rng, depth + 1)}
    if kind == "enum":
        return {"type": "string", "enum": list(OPTIONS)}
    return {"type": ["integer", "null"] if kind == "nullable" else kind}


def _instance(schema: dict[str, Any], rng: random.Random) -> Any:
    is_hard = rng.random() < HARD_SHARE
    match schema:
        case {"properties": properties}:
            return {key: _instance(part, rng) for key, part in properties.items()}
        case {"items": part}:
            return [_instance(part, rng) for _ in range(rng.randint(1, 3))]
        case {"enum": options}:
            return Option(rng.choice(options))
        case {"type": "string"}:
            return rng.choice(HARD_TEXTS if is_hard else PLAIN_TEXTS)
        case {"type": "integer"}:
            return rng.randrange(10**20) if is_hard else rng.randint(-5, 500)
        case {"type": "number"}:
            return rng.choice(HARD_NUMBERS) if is_hard else Decimal(rng.randint(1, 9999)) / 100
        case {"type": "boolean"}:
            return rng.random() < 0.5
    return None
