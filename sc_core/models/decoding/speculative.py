"""Speculative decoding, with the draft in place of a draft model (as in prompt lookup decoding).

A `Speculator` proposes the draft's next tokens, and one pass of the model verifies them all. Where
the output leaves the draft to quote the feedback, the prompt or itself, it proposes from there.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate, count, repeat
from operator import mul

from sc_core.models.loading.language_model import Ids

#: A pass costs about as much as this many more tokens in it: reading the weights is the fixed part.
#: The first two are measured, on SmolLM2 and on flan-t5-small. The others are estimates.
PASS_COST = {"int8": 6, "cpu": 16, "mps": 64, "cuda": 256}
#: The chance that a proposal's first token is accepted, by how many tokens before it match the
#: draft. Each weighs as two proposals, and gives way to how the row's own turn out.
FIRST_CHANCE = (0.15, 0.5, 0.7, 0.85)


class Speculator:
    """One row's place in its draft. A rejected proposal costs time, and changes no token."""

    def __init__(self, draft: Ids, quotable: Ids | None = None) -> None:
        self.draft, self.quotes, self.is_quoting = draft, Quotes(quotable or []), False
        #: The index in the draft of the next token to propose.
        self.place = 0
        #: By token: the indexes that follow it in the draft.
        self.places: dict[int, list[int]] = defaultdict(list)
        for place, token in enumerate(draft[:-1]):
            self.places[token].append(place + 1)
        #: Tokens accepted, and proposals that broke off midway. They start as if a stretch of the
        #: draft had been copied.
        self.accepted, self.broken = 16.0, 1.0
        #: How many of the last tokens written match the draft before `place`.
        self.matched = 0
        #: By `matched`: first tokens accepted, and proposals made.
        self.firsts = [[2 * chance, 2.0] for chance in FIRST_CHANCE]

    def propose(self, written: Ids, fixed_cost: float) -> Ids:
        """The draft's next tokens: as many as make the pass write the most for its cost."""
        self.matched = self._find_place(written) if written else len(FIRST_CHANCE) - 1
        is_lost = bool(self.draft) and self.matched < len(FIRST_CHANCE) - 1
        run, rest = self.quotes.find(written) if is_lost else (0, [])
        self.is_quoting = run > self.matched
        if self.is_quoting:
            # The longer a quotation has gone on, the likelier it is to go further.
            return _worth_checking(rest, ((run - 1) / (run + n) for n in count()), fixed_cost)
        going_on = self.accepted / (self.accepted + self.broken)
        hits, tries = self.firsts[self.matched]
        chances = accumulate(repeat(going_on), mul, initial=hits / tries)
        # A token that the draft lacks has mostly replaced one. The draft's end token need not be
        # fed: the logits after the last proposed token give it.
        rest = self.draft[self.place + (not self.matched) : -1]
        return _worth_checking(rest, chances, fixed_cost)

    def record(self, accepted: int, proposed: int) -> None:
        if self.is_quoting:
            return
        self.place += accepted + bool(accepted and not self.matched)
        self.accepted += accepted
        self.broken += 0 < accepted < proposed
        self.firsts[self.matched][0] += bool(accepted)
        self.firsts[self.matched][1] += bool(proposed)

    def _find_place(self, written: Ids) -> int:
        """After the longest match of what was last written; of equals, the nearest ahead."""

        def matched(place: int) -> int:
            most = min(place, len(written), len(FIRST_CHANCE) - 1)
            return next(
                (n for n in range(most) if self.draft[place - n - 1] != written[-n - 1]), most
            )

        def merit(place: int) -> tuple[int, int]:
            return matched(place), -abs(place - self.place) * (1 if place > self.place else 3)

        if not (places := self.places.get(written[-1])):
            return 0
        self.place = max(places, key=merit)
        return matched(self.place)


class Quotes:
    """The input, and then the output so far, to be looked up by their last two tokens."""

    def __init__(self, given: Ids) -> None:
        self.text, self.given, self.indexed = list(given), len(given), 2
        #: By two tokens: the index after their latest mention.
        self.after: dict[tuple[int, ...], int] = {}

    def find(self, written: Ids) -> tuple[int, Ids]:
        """How many of the last tokens repeat an earlier passage, and how that goes on."""
        text = self.text
        text += written[len(text) - self.given :]
        for place in range(self.indexed, len(text)):
            self.after[text[place - 2], text[place - 1]] = place
        self.indexed = max(self.indexed, len(text))
        if (found := self.after.get(tuple(written[-2:]))) is None:
            return 0, []
        most = min(found, len(written))
        run = next((n for n in range(most) if text[found - n - 1] != written[-n - 1]), most)
        return run, text[found:]


def _worth_checking(tokens: Ids, chances: Iterable[float], fixed_cost: float) -> Ids:
    """One more token costs 1 and yields its chance, so it pays while that beats the average."""
    expected = 1.0
    for taken, chance in zip(range(len(tokens)), chances, strict=False):
        if chance <= expected / (1 + fixed_cost + taken):
            return tokens[:taken]
        expected += chance
    return tokens


def share_of_pass(engine: str, rows: int) -> float:
    """What a pass costs each row, beside 1 for each token that it is fed."""
    return PASS_COST.get(engine, 64) / rows
