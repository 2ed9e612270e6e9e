"""A good English text without a phrase that holds a concept, and still a sentence.

A random cut leaves a hole, and a corrector then learns to insert only where it sees one. Real
drafts have none.
"""

import random
import re
from collections.abc import Iterator, Sequence
from itertools import combinations

from sc_core.problems.lexical.constraints import Constraint
from sc_core.text.words import words

_LINKS = (
    "and or of to in on at by for from with into onto over under near through behind during while "
    "as after before against along around across above down that next using ,"
)
LINKS, ARTICLES = frozenset(_LINKS.split()), ("a", "an", "the")
#: How often a cut that loses so many concepts is taken.
LOST = {1: 1.0, 2: 0.5, 3: 0.1}
_TOKEN = re.compile(r"\s*(?:[\w'-]+|\S)")


def omit(text: str, constraints: Sequence[Constraint], rng: random.Random) -> str | None:
    """None if the text has no such phrase."""
    tokens: list[str] = _TOKEN.findall(text)
    met = [each for each in constraints if each.is_met(words(text))]
    shorter, weights = [], []
    for start, end in _phrases([token.strip().lower() for token in tokens]):
        rest = "".join(tokens[:start] + tokens[end:])
        left = words(rest)
        lost = sum(not each.is_met(left) for each in met)
        if lost in LOST and lost < len(met) - 1:
            shorter.append(rest)
            weights.append(LOST[lost] / (end - start) ** 0.5)
    if not shorter:
        return None
    (corrupted,) = rng.choices(shorter, weights)
    # Drafts are often less tidy than references.
    return (corrupted[:1].lower() + corrupted[1:]).rstrip(". ") if rng.random() < 0.5 else corrupted


def _phrases(tokens: list[str]) -> Iterator[tuple[int, int]]:
    """From one link or participle to a later one or the end; and a word that modifies another."""
    last = len(tokens) - (tokens[-1:] == ["."])
    edges = [
        place
        for place in range(2, last)
        if (tokens[place] in LINKS or tokens[place].endswith("ing"))
        and tokens[place - 1] not in (*ARTICLES, "is", "are", "next")
    ]
    for start, end in combinations([*edges, last], 2):
        if tokens[start - 1] not in LINKS and (end == last or tokens[end] != "of"):
            yield start, end
    for place in range(1, last - 1):
        plain = not LINKS & {tokens[place], tokens[place + 1]} and tokens[place + 1].isalpha()
        ends = place + 2 == last or tokens[place + 2] in LINKS
        if tokens[place - 1] in ARTICLES and plain and ends and place > 1:
            yield place, place + 1
