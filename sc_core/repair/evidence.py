"""Which kinds of fault a corrector or a rule has been shown to repair rightly.

The evidence is a list of labels with no row's text in it, so an export can carry it.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sc_core.base.grouping import grouped
from sc_core.repair.confidence import most_wrong, risk_of_a_look
from sc_core.repair.policy import CORRECT, GUESSING, RULES
from sc_core.repair.trust import RARE_WORD, Trust
from sc_core.settings.sections import Settings

DEFAULT_MIN_RIGHT = 0.8
#: The chance of switching on any kind that is below the bar. All steps and kinds share it.
RISK = 0.1
RARER_KINDS = "rarer kinds"
#: Past so many further labels, we do not say how many more a kind needs.
MOST_NEEDED = 200


def min_right_of(settings: Settings, from_logs: bool) -> float:
    if settings.inference.min_right is not None:
        return settings.inference.min_right
    return DEFAULT_MIN_RIGHT if from_logs else 0.0


@dataclass(frozen=True)
class Observation:
    """One step's repair of one draft that the step had not learned from."""

    step: str
    kind: str
    #: Equal for the drafts of one prompt. They are not independent, so only the first counts.
    prompt: int
    #: None until it has a label.
    right: bool | None
    #: Whether `evaluation.right` labelled it, which does all at once.
    is_automatic: bool = False
    #: Whether a rule repairs this draft too. If that is delivered, the corrector never sees it.
    has_rule: bool = False
    #: Whether it is from the gateway's log, which gives more cases for as long as one likes.
    is_from_traffic: bool = False


@dataclass(frozen=True)
class Finding:
    """What the labels say of one step on one kind of fault, or on all the rare kinds together."""

    step: str
    name: str
    #: The places in `Evidence.observations` of those that count, in the order for labelling.
    places: tuple[int, ...]
    right: int
    wrong: int
    #: The kinds that are delivered. It is empty until the labels show enough.
    delivered: frozenset[str]
    #: How many more labels would show enough if all were right. None: over `MOST_NEEDED`.
    needed: int | None

    @property
    def unlabelled(self) -> int:
        return len(self.places) - self.right - self.wrong

    @property
    def can_be_switched_on(self) -> bool:
        """Whether it is off, and labels on the repairs at hand could change that."""
        return bool(self.needed and self.needed <= self.unlabelled)

    def meets(self, min_right: float) -> bool:
        """Whether the labels so far do, however few they are."""
        return self.right >= min_right * (self.right + self.wrong)


@dataclass(frozen=True)
class Evidence:
    words: frozenset[str] = frozenset()
    #: In an order that was fixed before any label, with the automatic ones first.
    observations: Sequence[Observation] = ()

    def trust(self, min_right: float) -> Trust:
        if min_right == 0:
            return Trust()
        findings = self.findings(min_right)
        kinds = frozenset((each.step, kind) for each in findings for kind in each.delivered)
        return Trust(self.words, kinds)

    def findings(self, min_right: float) -> list[Finding]:
        """`min_right` is above 0."""
        every = range(len(self.observations))
        by_kind = grouped(((each.step, each.kind), n) for n, each in enumerate(self.observations))
        sizes = {key: len(self._one_per_prompt(places)) for key, places in by_kind.items()}
        # The risk is shared out by the number of cases, which no label can change.
        risks = {key: RISK * size / sum(sizes.values()) for key, size in sizes.items()}
        names = {
            key: key[1] if most_wrong(sizes[key], min_right, risks[key]) >= 0 else RARER_KINDS
            for key in by_kind
        }
        found: list[Finding] = []
        for step in GUESSING:
            ruled = {kind for each in found if each.step == RULES for kind in each.delivered}
            for name in dict.fromkeys(name for key, name in names.items() if key[0] == step):
                keys = {key for key in by_kind if key[0] == step and names[key] == name}
                places = [n for n in every if self._counts(n, keys, ruled)]
                risk = sum(risks[key] for key in sorted(keys))
                if places:
                    found.append(self._finding(name, self._one_per_prompt(places), min_right, risk))
        return sorted(found, key=lambda each: -len(each.places))

    def to_json(self) -> dict[str, Any]:
        return {"words": sorted(self.words), "observations": list(map(asdict, self.observations))}

    @classmethod
    def from_json(cls, stored: dict[str, Any] | None) -> "Evidence":
        if stored is None:
            return cls()
        observations = [Observation(**each) for each in stored["observations"]]
        return cls(frozenset(stored["words"]), observations)

    def _counts(self, place: int, keys: set[tuple[str, str]], ruled: set[str]) -> bool:
        each = self.observations[place]
        is_taken_by_a_rule = each.step == CORRECT and each.has_rule and each.kind in ruled
        return (each.step, each.kind) in keys and not is_taken_by_a_rule

    def _one_per_prompt(self, places: list[int]) -> list[int]:
        first: dict[int, int] = {}
        for place in places:
            first.setdefault(self.observations[place].prompt, place)
        return list(first.values())

    def _finding(self, name: str, places: list[int], min_right: float, risk: float) -> Finding:
        counted = [self.observations[place] for place in places]
        labels = [each.right for each in counted]
        needed = _still_needed(counted, min_right, risk)
        kinds = {each.kind for each in counted}
        if name == RARER_KINDS:
            kinds = {kind for kind in kinds if _holds_its_own(kind, counted, min_right)}
        return Finding(
            step=counted[0].step,
            name=name,
            places=tuple(places),
            right=labels.count(True),
            wrong=labels.count(False),
            delivered=frozenset(kinds if needed == 0 else ()),
            needed=needed,
        )


def _still_needed(counted: list[Observation], min_right: float, risk: float) -> int | None:
    """Labels from the gateway's log have no end, so with them each look must be stricter.

    They count against a kind that the held-out drafts have proven only if they are wrong.
    """
    labels = [each.right for each in counted]
    held_out = [each.right for each in counted if not each.is_from_traffic]
    automatic = sum(each.is_automatic for each in counted)
    wrong = labels.count(False)
    look = risk_of_a_look(automatic, len(held_out), min_right, risk)
    needed = _labels_needed(held_out, wrong, min_right, look)
    if needed == 0 or len(held_out) == len(labels):
        return needed
    look = risk_of_a_look(automatic, max(len(labels), MOST_NEEDED), min_right, risk)
    return _labels_needed(labels, wrong, min_right, look)


def _labels_needed(
    labels: list[bool | None], wrong: int, min_right: float, risk: float
) -> int | None:
    """The test is on the first so many cases, so that no one chooses which of them count.

    A case among them with no label counts as wrong, and so does any later one labelled wrong.
    """
    unlabelled, fewest = 0, None
    for count, label in enumerate([*labels, *[None] * MOST_NEEDED], 1):
        unlabelled += label is None
        spare = most_wrong(count, min_right, risk) - wrong
        if spare >= 0:
            needed = max(unlabelled - spare, 0) if count <= len(labels) else unlabelled
            fewest = needed if fewest is None else min(fewest, needed)
            if needed == 0 or count >= len(labels):
                break
    return fewest


def _holds_its_own(kind: str, pooled: list[Observation], min_right: float) -> bool:
    """A rare kind rides on the others only if its own few labels agree."""
    labels = [each.right for each in pooled if each.kind == kind and each.right is not None]
    # Feedback made of rare words alone could be any fault that has never been seen.
    is_named = any(word not in (RARE_WORD, "+") for word in kind.split())
    return is_named and bool(labels) and sum(labels) >= min_right * len(labels)
