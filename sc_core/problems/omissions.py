"""A good text made to miss concepts as drafts do: with a repeat, a vaguer word, or a phrase less."""

import random
import re
from collections.abc import Sequence

import lemminflect

from sc_core.problems.constraints import Constraint
from sc_core.problems.words import words

#: How many concepts go missing, and how often.
MISSING = {1: 0.6, 2: 0.3, 3: 0.1}
REPEAT, VAGUE = 0.3, 0.1
#: Words that go with the phrase after them.
LEADING = frozenset(
    "a an the his her their its some and or of to in on at by for from with into onto over "  # noqa: SIM905
    "under near through behind during while as is are , that".split()
)
VAGUE_WORDS = ("man", "woman", "person", "table", "room", "ground", "hand", "background", "holds")
_TOKEN = re.compile(r"\s*(?:[\w'-]+|\S)")


def omit(text: str, constraints: Sequence[Constraint], dice: random.Random) -> str | None:
    """None if no single word of the text meets a constraint."""
    tokens: list[str] = _TOKEN.findall(text)
    owners = [next((c for c in constraints if c.is_met(words(t))), None) for t in tokens]
    present = [each for each in constraints if each in owners]
    if not present:
        return None
    count = dice.choices(list(MISSING), list(MISSING.values()))[0]
    lost = dice.sample(present, min(count, max(1, len(present) // 2 + len(present) % 2)))
    staying = [t for t, own in zip(tokens, owners, strict=True) if own and own not in lost]
    for place in (n for n, owner in enumerate(owners) if owner in lost):
        if not tokens[place]:
            continue
        alike = [t for t in staying if _parts_of_speech(t) & _parts_of_speech(tokens[place])]
        if (luck := dice.random()) < REPEAT and alike:
            tokens[place] = " " + dice.choice(alike).strip().lower()
        elif luck > 1 - VAGUE:
            tokens[place] = " " + dice.choice(VAGUE_WORDS)
        else:
            for gone in _phrase(tokens, [bool(o) and o not in lost for o in owners], place):
                tokens[gone] = ""
    spoiled = "".join(tokens).strip()
    # Drafts are often less tidy than references.
    return (spoiled[:1].lower() + spoiled[1:]).rstrip(". ") if dice.random() < 0.5 else spoiled


def _phrase(tokens: list[str], needed: list[bool], place: int) -> range:
    """The word with its neighbours and what leads them; alone if it is beside a needed word."""

    def is_leading(n: int) -> bool:
        return tokens[n].strip().lower() in LEADING

    def is_content(n: int) -> bool:
        return 0 <= n < len(tokens) and tokens[n][-1:].isalnum() and not is_leading(n)

    start, end = place, place + 1
    while is_content(start - 1) and place - start < 2:
        start -= 1
    while is_content(end) and end - place < 2:
        end += 1
    if any(needed[start:end]):
        return range(place, place + 1)
    while start and is_leading(start - 1):
        start -= 1
    return range(start, end)


def _parts_of_speech(token: str) -> set[str]:
    return set(lemminflect.getAllLemmas(token.strip().lower())) or {"NOUN"}
