"""What a source of pairs is, and the records that it reads and makes."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

from sc_core.data.records import Row, Score, prompt_text
from sc_core.problems.base import Problem
from sc_core.problems.survey import Survey, fails
from sc_core.text.corpus import Corpus

#: Real pairs are few and worth most, so a source of them gets up to this share of the draws.
REAL_SHARE = 0.25
#: A pair that is drawn more often than this in one iteration is learned by heart.
MOST_REPEATS = 4


@dataclass(frozen=True, eq=False)
class Draft:
    """A scored text of a training row."""

    row: Row
    text: str
    score: Score

    @property
    def prompt(self) -> str:
        return prompt_text(self.row.prompt)


@dataclass(frozen=True)
class Made:
    """A better or a worse text, made from a draft."""

    parent: Draft
    text: str
    score: Score
    #: How it was made. The pool stores this as `hypotheses.source`.
    source: str


@dataclass
class Pair:
    """A drawn pair, with the columns that the queries of `pairing/` give."""

    draw: int
    #: A pair to keep has one good text on both sides.
    kind: Literal["improve", "keep"]
    prompt_id: str
    worse_id: str
    better_id: str
    gain: float
    similarity: float
    #: Whether the better text was drawn from only some of the siblings.
    subset: bool
    worse: str
    better: str
    #: As drawn, what the value said of the worse text. The pair stage words it for the corrector,
    #: and fills in the prompt.
    feedback: str | None
    prompt: str = ""
    #: The name of the `Source` that it was drawn from.
    source: str = ""


@dataclass
class Logs:
    """Some training drafts, such as one shard's, with what is known of all the surveyed ones."""

    problem: Problem
    drafts: Sequence[Draft]
    #: The passing drafts.
    corpus: Corpus
    #: The kinds of fault, and how common each is.
    faults: Survey
    #: About how many distinct passing drafts the whole run has.
    passing_in_run: float
    #: The texts that people wrote or approved in place of a draft.
    rewrites: Mapping[Draft, Sequence[str]] = field(default_factory=dict)
    #: What the sources tried and left out, by reason.
    dropped: Counter[str] = field(default_factory=Counter)

    @cached_property
    def passing(self) -> list[Draft]:
        return [draft for draft in self.drafts if draft.score.reaches(self.problem.target)]

    @cached_property
    def failing(self) -> list[Draft]:
        return [draft for draft in self.drafts if fails(draft.score, self.problem.target)]

    @classmethod
    def of(cls, problem: Problem, drafts: Sequence[Draft]) -> "Logs":
        """Survey the drafts, as if they were all that the run has."""
        target = problem.target
        passing = {(draft.prompt, draft.text) for draft in drafts if draft.score.reaches(target)}
        faults = Survey.of(((draft.prompt, draft.score) for draft in drafts), target)
        return cls(problem, drafts, Corpus(passing), faults, len(passing))

    def better_texts(self, draft: Draft, texts: Iterable[str], source: str) -> list[Made]:
        """Those of the texts that have a higher value than the draft, each once."""
        distinct = list(dict.fromkeys(texts))
        scores = self.problem.judge([draft.row] * len(distinct), distinct)
        return [
            Made(draft, text, score, source)
            for text, score in zip(distinct, scores, strict=True)
            if score.beats(draft.score)
        ]


@dataclass(frozen=True)
class Source:
    """One way to come by pairs.

    Its query finds them in the pool. If the pool would not have their texts otherwise, the source
    makes those first: `survey` reads all drafts once, and `texts` is then called for each shard.
    """

    name: ClassVar[str]
    #: Its file in `sql/sc_sql/pairing/sources/`, without the ending.
    query: ClassVar[str]
    #: `in_turn` goes through the pairs that the query lists. The others weigh each pair by its gain
    #: and similarity, among all texts of a prompt or among a text's own children.
    drawn: ClassVar[Literal["in_turn", "among_siblings", "among_children"]] = "in_turn"
    #: How often one pair may be drawn in an iteration. None is no limit.
    most_repeats: ClassVar[int | None] = MOST_REPEATS
    makes_texts: ClassVar[bool] = False
    #: Whether its pairs may lead to a sample of the corrector's that no guard has read.
    has_unread_tries: ClassVar[bool] = False

    #: The most that it gets of an iteration's draws. A run's first source gets what the rest leave.
    share: float = REAL_SHARE

    def survey(self, logs: Logs) -> Any:
        """What `texts` must know of the drafts of other shards. It is stored as JSON."""
        return None

    def texts(self, logs: Logs, surveyed: Any, seed: int) -> Iterable[Made]:
        """The texts to add to the pool for one shard's drafts."""
        return ()

    def teach(self, problem: Problem, drawn: Sequence[tuple[Row, Pair]]) -> list[Pair]:
        """Its drawn pairs, as the corrector is to see them."""
        return [pair for _, pair in drawn]
