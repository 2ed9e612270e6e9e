"""Reads JSON and Python literals through the slips that have one reading, and refuses the rest.

Libraries that repair JSON always give an answer: they close a cut-off text, read 007 as 7, round
long decimals and keep the last of two equal keys. Hence this reader.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from sc_core.exact.documents import Number, unique_keys

T = TypeVar("T")
#: As for the rows of a file.
DEEPEST = 64
WIDEST_INDENT = 80
CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
#: Unquoted, these are a program's words or a sketch of a schema, and no text that was meant.
CODE_WORDS = {
    *("undefined", "nan", "inf", "infinity", "nil", "string", "str", "text", "number", "integer"),
    *("int", "float", "boolean", "bool", "object", "dict", "array", "list", "any", "value"),
    *("todo", "tbd", "placeholder"),
}
ESCAPES = dict(zip("\"'\\/bfnrt", "\"'\\/\b\f\n\r\t", strict=True))

_OPENERS, _QUOTES = frozenset("{[("), frozenset("\"'“‘")

FUNCTION_NAME = r"[^\W\d][\w.-]*+"
_BLANK = re.compile(r"(?:[\s\ufeff\u200b]++|(?://|(?<=\s)#\s)[^\n]*+|/\*.*?\*/)*+", re.DOTALL)
#: A comment that says so stands for values that are left out, or disowns the one beside it.
_TELLING_COMMENT = re.compile(
    r"\.\.\.|…|\?|\b(?:more|etc|so on|rest of|remaining|omitted|truncated|placeholders?|replace"
    r"|todo|unknown|guess\w*+|dummy|made up|examples?|fill in|not (?:sure|known|given|provided)"
    r"|(?:or|really|actually|should be) \d++)\b",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"(-?)(0|[1-9][0-9]*+|(?=\.[0-9]))(\.[0-9]*+)?([eE][-+]?[0-9]++)?(?![\w.])")
_CONSTANT = re.compile(r"(?:true|false|null|none)\b(?![ \t]*+\w++[ \t]*+[^\s:])", re.I | re.A)
_CALL = re.compile(rf"""(["']?)({FUNCTION_NAME})\1\(""")
# In a list, a second comma may stand for a missing item, and a semicolon for the end of a row.
_BETWEEN_ITEMS = re.compile(",")
_BETWEEN_MEMBERS = re.compile(r",(?:\s*+,)*+|;")
_COLON = re.compile(r":|=>?")
# Most of a faulty text is plain JSON, which these two read in one step each.
_PLAIN_COMMA = re.compile(r""",[ \n]*+(?=["'\w{\[])""")
_PLAIN_KEY = re.compile(r""""([^"\\]++)": ?(?=["'\w{\[-])""")
_CALL_IN_BRACES = re.compile(rf"""\{{["']?({FUNCTION_NAME})\(""")
_END_OF_BRACES = re.compile(r"""["']?\}["']?""")
_KEY = re.compile(r"[\w$][\w$-]*+")
_KEYWORD = re.compile(r"([^\W\d]\w*+)\s*+=(?!=)")
_UNQUOTED = re.compile(r"[^\W\d_]++(?: [^\W_]++)*+(?=[ \t]*+[,}\r\n])")
_UNQUOTED_ITEM = re.compile(r"[^\W\d_]++(?:[ -][^\W_]++)*+(?=[,\]])")
# It runs to the next name=, or to the end of the call.
_UNQUOTED_ARGUMENT = re.compile(r"[^\W_](?:[^\W_]|[ ./:^+-]|,(?!\s*+\w++=))*+(?=\)|,\s*+\w++=)")
# A quote belongs to the string if it opens a quoted phrase, or is an apostrophe inside a word.
_QUOTED_PHRASE = r"""(?<=[ (])"\w[^"\\\n:{}\[\]]*+(?<=\S)"(?!\s*+:)"""
_STRING = re.compile(
    r'"""(.*?)"""'
    r"|'''(.*?)'''"
    rf'|"((?:[^"\\]++|\\.|{_QUOTED_PHRASE})*+)"'
    r"|'((?:[^'\\]++|\\.|(?<=[^\W\d])'(?=[^\W\d]))*+)'"
    r'|“([^“”"]*+)”'
    r"|‘([^‘’']*+)’",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
#: Python or Markdown gives these escapes a meaning, and a path or a pattern gives them none.
_DOUBTFUL_ESCAPE = re.compile(r"\\(?:[0-9_*$#&%\n]|U[0-9a-fA-F]{8}|N\{|u\{)")
_ESCAPED_NAME = re.compile(r"""\\_[^\W_]*+["']?[ \t]*+[(=:.]""")


class Unclear(ValueError):
    """The text has no reading, or more than one."""


@dataclass(frozen=True)
class PythonCall:
    name: str
    positional: list[Any]
    named: dict[str, Any]


class Reader:
    """Reads one JSON value, from `place` on."""

    #: Whether {"town": Ghent} has the text "Ghent".
    takes_unquoted = True

    def __init__(self, text: str, place: int = 0) -> None:
        self.text = text
        self.place = place
        self.depth = 0

    def values(self) -> list[Any]:
        """All that the text holds, which may be nothing but values and commas between them."""
        values: list[Any] = []
        self._skip_blank()
        while self.place < len(self.text):
            if values and self._take(","):
                self._skip_blank()
            values.append(self.value())
            self._skip_blank()
        return values

    def value(self) -> Any:
        first = self.text[self.place : self.place + 1]
        if first in _OPENERS:
            self.place += 1
            if first == "{":
                return unique_keys(self._items("}", self._member))
            return self._items("]", self._item) if first == "[" else self._tuple()
        if first in _QUOTES and (string := self._string()) is not None:
            return string
        if number := self._match(_NUMBER):
            return _number(number)
        if constant := self._match(_CONSTANT):
            return CONSTANTS[constant[0].lower()]
        raise Unclear("no value")

    def _skip_blank(self) -> str:
        blank = _BLANK.match(self.text, self.place)
        skipped = blank[0] if blank else ""
        self.place += len(skipped)
        if skipped.strip() and _TELLING_COMMENT.search(skipped):
            raise Unclear("a comment that says the values are not all there, or not real")
        return skipped

    def _items(self, closer: str, read_item: Callable[[], T]) -> list[T]:
        self.depth += 1
        if self.depth > DEEPEST:
            raise Unclear("nested too deeply")
        items = []
        self._skip_blank()
        while not self._take(closer):
            items.append(read_item())
            if self._match(_PLAIN_COMMA):
                continue
            last = self.text[self.place - 1]
            blank = self._skip_blank()
            if self._match(_BETWEEN_MEMBERS if closer == "}" else _BETWEEN_ITEMS):
                self._skip_blank()
            elif not self._needs_no_comma(last, blank, closer):
                raise Unclear("no comma")
        self.depth -= 1
        return items

    def _needs_no_comma(self, last: str, blank: str, closer: str) -> bool:
        following = self.text[self.place : self.place + 1]
        if following == closer:
            return True
        if following in "+-(" or (following == "[" and last != "]"):
            return False  # A sum, a call or an index.
        if last in "}])" or "\n" in blank:
            return True
        # [1 000] may be one number, and "a""b" one string.
        return bool(blank) and not (last.isdigit() and following in ".0123456789")

    def _item(self) -> Any:
        return self.value()

    def _member(self) -> tuple[str, Any]:
        if plain := self._match(_PLAIN_KEY):
            return plain[1], self._value_of(plain[1], _UNQUOTED)
        before = self.text[max(self.place - WIDEST_INDENT, 0) : self.place].rstrip()
        key = self._string()
        # Without its colon, only its quotes and its place show that a text is a key.
        is_surely_a_key = key is not None and before.endswith(("{", ","))
        if key is None and (name := self._match(_KEY)):
            key = name[0]
        blank = self._skip_blank()
        if key is not None and self._match(_COLON):
            self._skip_blank()
            return key, self._value_of(key, _UNQUOTED)
        if key is not None and is_surely_a_key and blank == " ":
            return key, self.value()
        raise Unclear("no key")

    def _value_of(self, key: str, unquoted: re.Pattern[str]) -> Any:
        words = unquoted.match(self.text, self.place)
        if words and self.takes_unquoted and _is_plain_text(words[0].rstrip(", "), key):
            self.place = words.end()
            return words[0].rstrip(", ")
        return self.value()

    def _tuple(self) -> list[Any]:
        items = self._items(")", self.value)
        if len(items) == 1 and self.text[self.place - 2] != ",":
            raise Unclear("brackets around one value, which in accounts make it negative")
        return items

    def _string(self) -> str | None:
        found = self._match(_STRING)
        return found and _unescaped(found[found.lastindex or 0])

    def _take(self, mark: str) -> bool:
        is_there = self.text.startswith(mark, self.place)
        self.place += is_there
        return is_there

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.place):
            self.place = found.end()
        return found


class CallReader(Reader):
    """A value may be a `PythonCall` too. In code, an unquoted word is a variable."""

    takes_unquoted = False

    def value(self) -> Any:
        if call := self._match(_CALL):
            return self._call(call[2])
        if self._take("`"):
            call = self._match(_CALL)
            inside = call and self._call(call[2])
            if not (inside and self._take("`")):
                raise Unclear("no call in the backticks")
            return inside
        if call := self._match(_CALL_IN_BRACES):
            inside = self._call(call[1])
            if not self._match(_END_OF_BRACES):
                raise Unclear("more than a call in the braces")
            return inside
        return super().value()

    def _call(self, name: str) -> PythonCall:
        arguments = self._items(")", self._argument)
        positional = [item for key, item in arguments if not key]
        named = unique_keys([(key, item) for key, item in arguments if key])
        return PythonCall(name, positional, named)

    def _argument(self) -> tuple[str, Any]:
        keyword = self._match(_KEYWORD)
        self._skip_blank()
        if keyword is None:
            return "", self.value()
        return keyword[1], self._value_of(keyword[1], _UNQUOTED_ARGUMENT)


class QuotedCallReader(CallReader):
    """For a call inside a string, where models leave out the quotes that they would nest."""

    takes_unquoted = True

    def _item(self) -> Any:
        return self._value_of("", _UNQUOTED_ITEM)


def without_markdown_escapes(text: str) -> str:
    r"""Some models write get\_time. Where a name shows that habit, it is undone throughout."""
    if not _ESCAPED_NAME.search(text):
        return text
    return _ESCAPE.sub(lambda escape: escape[1] if escape[1] in "_*" else escape[0], text)


def _number(found: re.Match[str]) -> int | Number:
    sign, whole, fraction, exponent = found.groups("")
    if not (fraction or exponent):
        return int(found[0])
    return Number(sign + (whole or "0") + (".0" if fraction == "." else fraction) + exponent)


def _is_plain_text(words: str, key: str) -> bool:
    lower = words.lower()
    is_constant = any(name.startswith(lower) for name in CONSTANTS) and lower != "no"
    is_variable = lower == key.lower() or (words[0].islower() and words != lower)
    return not (is_constant or is_variable or lower in CODE_WORDS or _NUMBER.fullmatch(words))


def _unescaped(body: str) -> str:
    if "\\" not in body:
        return body
    codes = set(_ESCAPE.findall(body))
    known = {code for code in codes if code in ESCAPES or len(code) > 1}
    if known != codes:
        # "C:\dir" has a backslash that was not doubled. In "C:\new\dir", so may \n have.
        if known - {'"', "'"} or _DOUBTFUL_ESCAPE.search(body):
            raise Unclear("a backslash with two readings")
        return _ESCAPE.sub(lambda escape: escape[1] if escape[1] in known else escape[0], body)
    text = _ESCAPE.sub(lambda escape: ESCAPES.get(escape[1]) or chr(int(escape[1][1:], 16)), body)
    # Joins the two escapes of a character such as an emoji, and raises for half of one.
    return text.encode("utf-16", "surrogatepass").decode("utf-16")
