"""Every token of a text that is part of a fact, whoever else has it too."""

from functools import lru_cache

import regex

from sc_core.text.facts import OwnFacts, plain
from sc_core.text.facts.code import begins_as_query, identifiers
from sc_core.text.tokens import is_word, split

_NOTHING_KNOWN = {english: OwnFacts([], english) for english in (False, True)}
_QUOTED = regex.compile(r"""'[^'\n]*'|"[^"\n]*\"""")
_ESCAPED = regex.compile(r"(?<=\\)\w+")


def fact_tokens(text: str, prompt: str, in_english: bool) -> frozenset[str]:
    """The tables and columns of a query are its form, and no facts. Its quoted values all are."""
    found = {token for line in text.split("\n") for token in _in_line(line, in_english)}
    is_query = begins_as_query(text)
    if is_query or text == prompt:
        code = identifiers(prompt) | identifiers(text)
        found = {token for token in found if token.lower() not in code}
    if is_query:
        found.update(token for value in _QUOTED.findall(text) for token in split(value).tokens)
    return frozenset(filter(is_word, found))


@lru_cache(maxsize=1 << 14)
def _in_line(line: str, in_english: bool) -> frozenset[str]:
    """Many prompts have the same lines."""
    facts = _NOTHING_KNOWN[in_english].foreign(line)
    parts = {token for fact in facts for token in split(fact).tokens}
    found = {
        token
        for token in set(split(line).tokens)
        if plain(token) in parts or any(map(str.isnumeric, token))
    }
    # In `\nPriya`, the escape hides the name.
    return frozenset(found | set(_ESCAPED.findall(line)))
