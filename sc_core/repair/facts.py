"""One row's facts stay in that row, and a repair leaves the draft's own values as they are."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import Levenshtein
import regex
from rapidfuzz.distance import OSA

from sc_core.text.facts import foreign_to, own_facts
from sc_core.text.feedback import faults

# A string may lack its closing quote, as the text may be cut off.
_JSON_TOKEN = regex.compile(r""""(?:[^"\\]|\\.)*+"?|'[^'\n]*+'|[{}\[\]:,]|[^\s"{}\[\]:,]++""")
_OPENS_JSON = regex.compile(r"""\s*(?:```\w*\s*)?[\[\s]*\{\s*["']""")
#: A longer string is prose, which a repair may reword.
LONGEST_VALUE = 3
#: Two spellings of one word are at least so alike, as `shiped` and `shipped` are.
SAME_WORD = 0.8
_WITH_UNIT = regex.compile(r"-?[\d.,]+( ?)(\p{L}+)")
#: Right after a number, these multiply it.
SCALES = ("k", "m", "b", "bn")


def foreign_facts(text: str, own: Sequence[str]) -> list[str]:
    """The numbers, ids, names, addresses and quoted values in `text` that none of `own` has.

    `own` is the row's prompt, draft and feedback. The first call indexes them, and later ones
    read only the lines that are new.
    """
    return list(foreign_to(text, *own))


def foreign_identifiers(text: str, own: Sequence[str]) -> list[str]:
    """Only what no corrector could work out: long numbers, ids, phone numbers, e-mails and URLs."""
    return own_facts(*own).foreign_identifiers(text)


def alters_values(prompt: str, draft: str, feedback: str | None, text: str) -> bool:
    """Whether it swaps one of the draft's facts or JSON values for another, or makes a value up.

    The row's own facts can be put in the wrong place too, which `foreign_facts` does not see.
    """
    old, new = _read_json(draft), _read_json(text)
    if not (old.fields or new.fields):
        return _swaps_facts(prompt, draft, feedback, text)
    for path, value in new.fields.items():
        if path not in old.fields:
            if _is_made_up(value, prompt, draft, old, new):
                return True
        elif _is_other_value(old.fields[path], value, prompt, feedback):
            return True
    return False


def repeats_a_key(draft: str, text: str) -> bool:
    """Whether it gives a JSON object a key twice. Parsers keep one of the values, silently."""
    return _read_json(text).repeated_keys > _read_json(draft).repeated_keys


def closes_cut_off_json(draft: str, text: str) -> bool:
    """Whether it closes an object that breaks off, and so hides that the rest is missing."""
    breaks_off = _read_json(draft).is_open and not draft.rstrip("` \n").endswith(("}", "]"))
    return bool(breaks_off and _OPENS_JSON.match(draft)) and not _read_json(text).is_open


class _Json(NamedTuple):
    #: Each string, number and constant as it is written, by the keys and places that lead to it.
    fields: dict[tuple[str | int, ...], str]
    repeated_keys: int
    is_open: bool


@lru_cache(maxsize=64)
def _read_json(text: str) -> _Json:
    """The objects in a text. A failing draft seldom parses, so this goes by the marks alone."""
    fields: dict[tuple[str | int, ...], str] = {}
    # For each open bracket: the key or place that is being read, and the keys so far.
    path: list[str | int] = []
    keys: list[Counter[str]] = []
    repeated = 0
    start = regex.search(r"""(?:\[\s*)?\{\s*["'}]""", text)
    tokens = _JSON_TOKEN.findall(text, pos=start.start()) if start else []
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if token in ("{", "["):
            path.append("" if token == "{" else 0)
            keys.append(Counter())
        elif not path:
            continue
        elif token in ("}", "]"):
            path.pop()
            keys.pop()
        elif isinstance(place := path[-1], int):
            if token == ",":
                path[-1] = place + 1
            else:
                fields[tuple(path)] = token
        elif after == ":" and before != ":":
            path[-1] = key = _unquoted(token)
            repeated += keys[-1][key] > 0
            keys[-1][key] += 1
        elif before == ":":
            fields[tuple(path)] = token
    return _Json(fields, repeated, bool(path))


def _is_made_up(value: str, prompt: str, draft: str, old: _Json, new: _Json) -> bool:
    """For a field that the draft lacks. Its value may have moved there, or come from the prompt."""
    key = _value_key(value)
    if had := sum(_value_key(each) == key for each in old.fields.values()):
        return sum(_value_key(each) == key for each in new.fields.values()) > had
    return not (_holds(prompt, value) or _holds(draft, value))


def _is_other_value(old: str, new: str, prompt: str, feedback: str | None) -> bool:
    before, after = _unquoted(old), _unquoted(new)
    if _value_key(old) == _value_key(new):
        return False
    is_text = before != old and after != new
    if is_text and max(len(before.split()), len(after.split())) > LONGEST_VALUE:
        return _swaps_facts(prompt, before, feedback, after)
    if regex.search(r"\d", before + after):
        if _is_same_amount(before, after):
            return False
    elif is_text and _is_respelled(before.lower(), after.lower()):
        return before.istitle() and _holds(prompt, old)  # `Maria` is no misspelling of `Mario`.
    if (before != old) != (after != new):
        return True  # A wrong type is no reason for another value.
    if is_text and _asks_for_swap(feedback, before, after):
        return False
    return _holds(prompt, old) or not _holds(prompt, new)


def _swaps_facts(prompt: str, old: str, feedback: str | None, new: str) -> bool:
    """Whether a number, id or address of the prompt gives way to one that the text lacked."""
    lost = [fact for fact in own_facts(new).foreign_metrics(old) if _holds(prompt, fact)]
    gained = own_facts(old).foreign_metrics(new) if lost else []
    return any(not _asks_for_swap(feedback, before, after) for before in lost for after in gained)


def _asks_for_swap(feedback: str | None, old: str, new: str) -> bool:
    """Whether a fault quotes just these two, as in `write "invoice" for "bill"`."""
    pair = {old.lower(), new.lower()}
    return any({subject.lower() for subject in f.subjects} == pair for f in faults(feedback))


def _is_respelled(old: str, new: str) -> bool:
    """By one slip or by its ending. Mere likeness would also turn `unpaid` into `paid`."""
    is_one_slip = old[:1] == new[:1] and OSA.distance(old, new) <= 1
    has_other_ending = old.startswith(new) or new.startswith(old)
    return Levenshtein.ratio(old, new) >= SAME_WORD and (is_one_slip or has_other_ending)


def _is_same_amount(old: str, new: str) -> bool:
    """As `"1,200 euros"` and `1200` are, but not `"5k"` and `5`, nor `"5 kg"` and `"5 g"`."""
    before, after = _WITH_UNIT.fullmatch(old.lower()), _WITH_UNIT.fullmatch(new.lower())
    if before and after and before[2].rstrip("s") != after[2].rstrip("s"):
        return False
    if before and not after and not before[1] and before[2] in SCALES:
        return False
    is_signed_alike = old.startswith("-") == new.startswith("-")
    differing = own_facts(old).foreign(new) + own_facts(new).foreign_metrics(old)
    return is_signed_alike and bool(new) and not differing


def _holds(text: str, value: str) -> bool:
    inside = _unquoted(value)
    if regex.search(r"\d", inside):
        return not own_facts(text).foreign(inside)
    return bool(inside and regex.search(rf"(?i)(?<!\w){regex.escape(inside)}(?!\w)", text))


def _value_key(token: str) -> str:
    """The same for two ways to write one value, such as `"In stock"` and `"in_stock"`."""
    inside = _unquoted(token).casefold().strip()
    if regex.search(r"\d", inside):
        return inside
    return {"none": "null", "yes": "true", "no": "false"}.get(inside) or "".join(
        regex.findall(r"[^\W_]+", inside)
    )


def _unquoted(token: str) -> str:
    if token.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(token, strict=False))
    return token.strip("\"'")
