"""Choosing corruptions that are like the real failures.

Nothing tells beforehand which kind of corruption gives a realistic fault under this checker. So
they are tried in rounds, called waves. Each wave tries more of the kinds, and of the drafts, that
have given realistic faults so far. In the end each kind of fault gets about its real share.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from sc_core.base.grouping import grouped
from sc_core.data.records import Score
from sc_core.pairs.corruptions.kinds import KINDS, Corrupter
from sc_core.pairs.corruptions.realism import (
    Real,
    failure_traits,
    odds_of_being_real,
    repair_traits,
)
from sc_core.problems.survey import Survey
from sc_core.text.tokens import split

#: Each wave tries as many texts as are wanted in all.
WAVES = 6
#: Some real failures have two faults, so a second corruption is added this often.
SECOND_FAULT_SHARE = 0.1
#: The share of the texts that may have a kind of fault which no real draft shows.
UNSEEN_SHARE = 0.05
#: A fault's real count is raised to this power, so that a rare one is learned too.
FLATTENING = 0.8
#: A fault that is far short of its quota makes a text worth up to so many times as much.
MOST_SCARCITY = 3
#: Where others are short, a fault may fill its quota so many times.
MOST_OVERFILL = 2
#: These shares of a wave go by results so far. The rest is spread evenly, to keep exploring.
KIND_FOCUS = 0.85
DRAFT_FOCUS = 0.5
#: A kind's yield is raised to this power, so that a few good kinds outweigh many middling ones.
SHARPENING = 1.5
#: A real failure still answers its question. Each of the question's words that a corruption loses,
#: up to a limit, multiplies its weight by this.
LOST_WORD_FACTOR = 0.4
MOST_LOST_WORDS = 4

#: Scores texts, given the number of each one's draft. A text that is no worse gets no value.
Judge = Callable[[list[int], list[str]], list[Score]]


@dataclass
class Corrupted:
    #: The number of the draft that it was made from.
    draft: int
    text: str
    score: Score
    #: A key of KINDS.
    kind: str
    #: The kind of its first fault, or None if no real draft has that.
    fault: str | None
    failure_traits: list[float]
    repair_traits: list[float]
    #: How many of the question's words it lost, other than those that the feedback names.
    lost_words: int
    #: How much more like the real failures it is than the others with its fault, on average.
    weight: float = 1.0


class Waves:
    def __init__(
        self,
        corrupters: Sequence[Corrupter],
        judge: Judge,
        survey: Survey,
        real: Real,
        wanted: int,
        rng: random.Random,
    ) -> None:
        self.corrupters = corrupters
        self.judge = judge
        self.survey = survey
        self.real = real
        self.wanted = wanted
        self.rng = rng
        self.quotas = _quotas(survey, wanted)
        self.found: list[Corrupted] = []
        self.tried_by_kind = Counter[str]()
        self.seen = {(number, each.text.string) for number, each in enumerate(corrupters)}

    @property
    def tried(self) -> int:
        """How many texts were scored."""
        return len(self.seen) - len(self.corrupters)

    def run(self) -> list[Corrupted]:
        """Up to `wanted` corrupted texts."""
        for _ in range(WAVES):
            tries = list(self._new_texts(*self._plan_wave()))
            scores = self.judge([draft for draft, _, _ in tries], [text for _, _, text in tries])
            for (draft, kind, text), score in zip(tries, scores, strict=True):
                if score.value is not None:
                    self.found.append(self._describe(draft, kind, text, score))
            self._weigh()
        return self._fill_quotas()

    def _plan_wave(self) -> tuple[list[int], list[str]]:
        """The draft and the kind of each corruption to try."""
        found_by_fault = Counter(each.fault for each in self.found)
        by_kind = dict.fromkeys(KINDS, 0.0)
        by_draft = [0.0] * len(self.corrupters)
        for each in self.found:
            scarcity = min(self.quotas[each.fault] / found_by_fault[each.fault], MOST_SCARCITY)
            worth = each.weight * scarcity
            by_kind[each.kind] += worth / self.tried_by_kind[each.kind]
            by_draft[each.draft] += worth
        kind_weights = _focused([worth**SHARPENING for worth in by_kind.values()], KIND_FOCUS)
        kinds = self.rng.choices(list(by_kind), kind_weights, k=self.wanted)
        draft_weights = _focused(by_draft, DRAFT_FOCUS)
        drafts = sorted(self.rng.choices(range(len(by_draft)), draft_weights, k=self.wanted))
        self.tried_by_kind.update(kinds)
        return drafts, kinds

    def _new_texts(self, drafts: list[int], kinds: list[str]) -> Iterator[tuple[int, str, str]]:
        for draft, kind in zip(drafts, kinds, strict=True):
            corrupter = self.corrupters[draft]
            text = corrupter.corrupt(kind)
            if text and self.rng.random() < SECOND_FAULT_SHARE:
                text = corrupter.continuing(text).corrupt(self.rng.choice(kinds))
            if text and (draft, text) not in self.seen:
                self.seen.add((draft, text))
                yield draft, kind, text

    def _describe(self, draft: int, kind: str, text: str, score: Score) -> Corrupted:
        corrupter = self.corrupters[draft]
        fault = self.survey.kinds.of(score.feedback)[0]
        return Corrupted(
            draft=draft,
            text=text,
            score=score,
            kind=kind,
            fault=fault if fault in self.quotas else None,
            failure_traits=failure_traits(corrupter.corpus, corrupter.prompt, text, score.feedback),
            repair_traits=repair_traits(text, score.feedback, corrupter.text.string),
            lost_words=_lost_words(corrupter, text, score.feedback),
        )

    def _weigh(self) -> None:
        found = self.found
        odds = odds_of_being_real(self.real.failures, [each.failure_traits for each in found])
        odds *= odds_of_being_real(self.real.repairs, [each.repair_traits for each in found])
        odds *= [LOST_WORD_FACTOR ** min(each.lost_words, MOST_LOST_WORDS) for each in found]
        for each, own_odds in zip(found, odds.tolist(), strict=True):
            each.weight = own_odds
        for alike in grouped((each.fault, each) for each in found).values():
            mean = fmean(each.weight for each in alike)
            for each in alike:
                each.weight /= mean

    def _fill_quotas(self) -> list[Corrupted]:
        """Each fault up to its quota, drawn by weight, and then beyond it if there is room."""
        # Sorting by exponential noise draws without replacement, in proportion to the weights.
        drawn = sorted(self.found, key=lambda each: self.rng.expovariate(each.weight))
        taken = Counter[str | None]()
        by_fill = []
        for each in drawn:
            taken[each.fault] += 1
            by_fill.append((taken[each.fault] / max(self.quotas[each.fault], 1), each))
        by_fill.sort(key=lambda entry: entry[0])
        # Where only one fault can be made, it is better than no pair.
        is_only_fault = len(taken) == 1
        return [
            each for fill, each in by_fill[: self.wanted] if fill <= MOST_OVERFILL or is_only_fault
        ]


def _quotas(survey: Survey, wanted: int) -> dict[str | None, float]:
    """How many texts are wanted with each kind of fault. None stands for all unseen kinds."""
    sizes = {fault: count**FLATTENING for fault, count in survey.counts.items()}
    total = sum(sizes.values())
    quotas: dict[str | None, float] = {
        fault: wanted * size / total for fault, size in sizes.items()
    }
    quotas[None] = wanted * UNSEEN_SHARE if sizes else wanted
    return quotas


def _focused(worths: list[float], focus: float) -> list[float]:
    """Weights that divide the share `focus` by worth, and the rest evenly."""
    total = sum(worths) or 1
    return [focus * worth / total + (1 - focus) / len(worths) for worth in worths]


def _lost_words(corrupter: Corrupter, text: str, feedback: str | None) -> int:
    question = corrupter.corpus.question(corrupter.prompt)
    asked = question.stems.keys() & corrupter.text.stems.keys()
    return len(asked - split(text).stems.keys() - split(feedback or "").stems.keys())
