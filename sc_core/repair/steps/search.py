"""The search among the edits of a corrector that ranks them, such as `patch`.

A round has three parts:

1. `expand` asks the corrector for edits of the most promising texts, at first of the draft.
2. `next_wave` hands those to the checker, best first, and `take` keeps the ones that are no worse.
3. `settle` chooses the best repair so far, and the texts that the next round edits again.

A text's *value* is what the checker gives it. Its *score* is the log-probability of its edits, less
their weighted surprise under the fluency model. Of the texts that pass, the best score wins.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile

from sc_core.correctors.base import Proposer
from sc_core.data.records import Request, prompt_text
from sc_core.repair.candidates import Candidate, Trajectory
from sc_core.repair.fluency import Change, Reader, has_fluency_model
from sc_core.repair.guards import objection
from sc_core.repair.policy import CORRECT
from sc_core.repair.tools import Tools

#: How many texts are edited again after a round with no gain. After a gain, only that text is.
BEAM = 3
#: How many texts are checked at a time.
WAVE = 16
#: Of a round's texts, so many that pass are kept or, if none does, so many that made progress.
MOST_PASSING = 96
MOST_PROGRESSING = 8
#: A long draft's edits share few words, which makes them slow to read. So past this many
#: characters fewer that pass are kept, in proportion, down to the second number.
SHORT_DRAFT = 150
FEWEST_PASSING = 6
#: A round tries only so many edits if the text is long, and so slow to edit, or if no fluency model
#: will choose among many. The first round may try the second number more.
FEW_CHECKS = 16
FURTHER_CHECKS = 32
#: A search ends after so many rounds in a row with no gain. What it finds later is seldom right.
MOST_ROUNDS_WITHOUT_GAIN = 3
#: Edits of a draft of up to so many characters are ranked as answers to the prompt. In a longer
#: one, the edit's own sentence says more, and the prompt would only cost time.
LONGEST_ANSWER = 300
#: The fluency model reads so many texts first, and so many times more at each further reading.
FIRST_READ = 2
READ_GROWTH = 4
#: A nat of surprise takes so much off the score.
FLUENCY_WEIGHT = 2.5
#: A text whose score is this far below the best repair's is not worth checking and reading.
MARGIN = 12.0
#: In choosing what to edit again: what it is worth to close the whole gap in value, and to make
#: any progress at all. Both are in nats.
WHOLE_GAP_BONUS = 12.0
PROGRESS_BONUS = 1.0
#: What a further edit takes off a score, at the least, in nats.
COST_OF_AN_EDIT = 1.0
#: With no gain to show, a text is edited again only up to so many edits, and above this
#: log-probability.
MOST_EDITS_WITHOUT_GAIN = 3
LEAST_LOG_PROBABILITY = -7.0
#: However much the checker rules out, what is left gets at most ten times as likely.
MOST_RULED_OUT = 0.9
#: The default of `inference.min_confidence`, where there is no fluency model.
MIN_CONFIDENCE = 0.002


@dataclass(eq=False)
class Node(Candidate):
    """A candidate with its place in the search, some edits away from the root."""

    #: The node that it is an edit of. Only the root has none.
    source: "Node | None" = None
    edits: int = 0
    #: Of all its edits together.
    log_probability: float = 0.0
    #: That of the last edit. While it is unread, the least that it can be.
    surprise: float = 0.0
    is_unread: bool = False
    #: The probability of those of its edits that were checked and changed nothing for the better.
    ruled_out: float = 0.0

    def edited(self, text: str, log_probability: float) -> "Node":
        return Node(
            text,
            CORRECT,
            parent=self,
            source=self,
            edits=self.edits + 1,
            log_probability=self.log_probability + log_probability,
        )

    def sources(self) -> list["Node"]:
        """The way back to the root, nearest first."""
        return [self.source, *self.source.sources()] if self.source else []

    @cached_property
    def change(self) -> Change:
        """The last edit."""
        source = self.source or self
        return Change.of(source.text, self.text, source.score.feedback)

    @property
    def search_score(self) -> float:
        """`score` is the checker's verdict, and this is the score of the module's description."""
        surprise = sum(node.surprise for node in (self, *self.sources()))
        return self.log_probability - FLUENCY_WEIGHT * surprise

    @property
    def least_probability(self) -> float:
        """The probability of the least likely run of edits that ended in a gain."""
        last_gain = next((node for node in self.sources() if node.is_gain), None)
        if last_gain is None:
            return math.exp(self.log_probability)
        last_run = math.exp(self.log_probability - last_gain.log_probability)
        return min(last_run, last_gain.least_probability)

    @property
    def is_gain(self) -> bool:
        """Whether the last edit raised the value."""
        return self.source is not None and self.score.beats(self.source.score)

    @property
    def is_progress(self) -> bool:
        """New feedback is progress too, where the value is only pass or fail."""
        if self.source is None or self.source.score.beats(self.score):
            return False
        return self.is_gain or self.score.feedback != self.source.score.feedback


class Search:
    """The search for one draft's repair."""

    def __init__(self, trajectory: Trajectory, tools: Tools) -> None:
        self.trajectory = trajectory
        self.tools = tools
        self.limits = tools.settings.inference
        self.target = tools.target
        self.prompt = prompt_text(trajectory.row.prompt)
        self.has_reader = has_fluency_model(tools.settings)
        draft = trajectory.current
        self.is_long = len(draft.text) > LONGEST_ANSWER
        self.is_narrow = self.is_long or not self.has_reader
        # Each draft has its own, so that no repair depends on the others of its batch.
        self.reader = Reader(tools.settings, draft.text)
        #: The prompt makes its own words likely anywhere, so it helps to rank but not to decline.
        self.ranker = self.reader
        if self.has_reader and not self.is_long:
            assert isinstance(tools.corrector, Proposer)
            self.ranker = Reader(tools.settings, draft.text, tools.corrector.question(self.prompt))
        in_proportion = MOST_PASSING * SHORT_DRAFT // max(len(draft.text), SHORT_DRAFT)
        self.most_passing = max(in_proportion, FEWEST_PASSING)
        self.root = Node(draft.text, draft.step, draft.parent, draft.score)
        self.seen = {draft.text}
        #: The texts that are worth editing again, most promising first.
        self.frontier = [self.root]
        #: The texts that this round edits, and whether it has more edits of them to try.
        self.parents: list[Node] = []
        self.may_widen = False
        #: Whether the round has enough to edit again, and looks only for a text that passes.
        self.keeps_only_repairs = False
        #: This round's texts: those still to check, best first, and those checked and kept.
        self.unchecked: list[Node] = []
        self.kept: list[Node] = []
        #: The best repair so far.
        self.best: Node | None = None
        self.rounds_without_gain = 0
        #: The time that has been spent on it.
        self.seconds = 0.0

    def expand(self) -> int:
        """Ask for edits of the most promising texts. Returns the number of calls."""
        self.parents = self._next_to_edit()
        self.frontier = self.frontier[len(self.parents) :]
        self.kept = []
        self.keeps_only_repairs = False
        self.may_widen = self.is_narrow and self.parents == [self.root]
        self._propose(min(self.limits.checks, FEW_CHECKS) if self.is_narrow else self.limits.checks)
        return len(self.parents)

    def _propose(self, most: int, tried: int = 0) -> None:
        """So many edits, after the first `tried`."""
        children: dict[str, Node] = {}
        for rank, parent in enumerate(self.parents, 1):
            # Several parents share the round's checks: a half, a quarter, an eighth.
            checks = most if len(self.parents) == 1 else most // 2**rank
            for child in self._children(parent, max(checks, 1), tried):
                children.setdefault(child.text, child)
        self.unchecked = sorted(children.values(), key=lambda node: -node.search_score)

    def next_wave(self) -> list[Node]:
        """What to check next: nothing, once the rest could not beat what has passed."""
        if self.may_widen and not self.unchecked:
            self._widen()
        passed = [node for node in self.kept if self._passes(node)]
        leader = passed[0] if passed else self.best
        if leader and leader.score.reaches(self.target):
            # Only the fluency model could still put a lower score first.
            least = leader.search_score - (MARGIN if self.has_reader else 0)
            self.unchecked = [node for node in self.unchecked if node.search_score > least]
            if len(passed) >= self.most_passing:
                self.unchecked = []
        wave = self.unchecked[:WAVE]
        self.unchecked = self.unchecked[WAVE:]
        self.seen.update(node.text for node in wave)
        return wave

    def _widen(self) -> None:
        """Try less likely edits of the draft, if the likeliest have not repaired it."""
        self.may_widen = False
        further = min(self.limits.checks - FEW_CHECKS, FURTHER_CHECKS)
        if further <= 0 or any(map(self._passes, self.kept)):
            return
        has_progress = any(node.is_progress for node in self.kept)
        # In a long text one large edit, such as a cut, often does what many small ones would not.
        if self.is_long or not has_progress:
            self.keeps_only_repairs = has_progress
            self._propose(further, tried=FEW_CHECKS)

    def take(self, node: Node) -> None:
        """Keep a checked text, unless it is worse than its source or a guard objects."""
        source = node.source
        assert source, "The root is never checked."
        if self.keeps_only_repairs and not self._passes(node):
            self.seen.remove(node.text)  # A later round may still go that way.
            return
        if not node.is_gain:
            source.ruled_out += math.exp(node.log_probability - source.log_probability)
        if node.score.value is None or source.score.beats(node.score):
            return
        # With a fluency model few that still fail go further, so the guards wait for `_shortlist`.
        guards_can_wait = self.has_reader and not self._passes(node)
        if guards_can_wait or self._is_allowed(node):
            self.kept.append(node)

    def settle(self) -> None:
        """End a round: choose the best repair so far, and what to edit next."""
        for node in self.kept:
            # What the checker has ruled out leaves its probability to the gains.
            if node.source and node.is_gain:
                node.log_probability -= math.log1p(-min(node.source.ruled_out, MOST_RULED_OUT))
        former_best = self.best
        shortlist = self._shortlist()
        is_repair = self._passes if self.limits.guards else self._beats_draft
        self._choose([node for node in shortlist if is_repair(node)])
        # With a fluency model, only what it reads goes on. Otherwise an edit could garble the
        # text, and the next get credit for undoing that.
        if not self.has_reader:
            self.frontier += [node for node in self.kept if not node.is_gain]
        self.frontier += shortlist
        has_gained = any(node.is_gain for node in shortlist)
        self.rounds_without_gain = 0 if has_gained else self.rounds_without_gain + 1
        if self.rounds_without_gain == MOST_ROUNDS_WITHOUT_GAIN:
            self.frontier = []
        self._order_frontier()
        self._record(former_best)

    def _next_to_edit(self) -> list[Node]:
        if self.frontier and self.frontier[0].is_gain:
            return self.frontier[:1]
        return self.frontier[:BEAM]

    def _children(self, parent: Node, most: int, tried: int) -> list[Node]:
        feedback = (parent.score.feedback or "") if self.tools.shows_feedback else None
        # One more, because the text as it is may be among them.
        asked = most + tried + 1
        proposals = self.tools.propose(Request(self.prompt, parent.text, feedback), asked)
        unseen = [proposal for proposal in proposals if proposal.text not in self.seen]
        return [parent.edited(each.text, each.log_probability) for each in unseen[:most]]

    def _is_allowed(self, node: Node) -> bool:
        """By the guards that need no model."""
        if not self.limits.guards:
            return True
        feedback = "\n".join(source.score.feedback or "" for source in node.sources())
        reason = objection(self.tools.settings, self.prompt, self.root.text, feedback, node.text)
        if reason:
            # Only a text that passes was a repair for the guard to stop.
            self.trajectory.objections[reason] += 1 if self._passes(node) else 0
        return reason is None

    def _shortlist(self) -> list[Node]:
        """The round's best texts. The fluency model reads one only once it could be chosen."""
        if self.has_reader:
            advances = [node for node in self.kept if node.is_progress]
        else:
            advances = [node for node in self.kept if node.is_gain]
        advances.sort(key=self._promise, reverse=True)
        shortlist = [node for node in advances if self._passes(node)][: self.most_passing]
        if not shortlist:
            shortlist = list(islice(filter(self._is_allowed, advances), MOST_PROGRESSING))
        if self.has_reader:
            for node in shortlist:
                node.surprise = node.change.least_surprise
                node.is_unread = True
        return shortlist

    def _read(self, nodes: list[Node]) -> None:
        surprises = self.ranker.surprises([node.change for node in nodes])
        for node, surprise in zip(nodes, surprises, strict=True):
            node.surprise = surprise
            node.is_unread = False

    def _choose(self, repairs: list[Node]) -> None:
        """Reading can only lower a rank, so the first that is read and allowed is the best."""
        to_read = FIRST_READ
        while repairs := self._better_than_best(repairs):
            if repairs[0].is_unread:
                unread = list(takewhile(lambda node: node.is_unread, repairs))
                self._read(unread[:to_read])
                to_read *= READ_GROWTH
                continue
            node = repairs.pop(0)
            if self._reads_badly(node) or self._reads_badly_alone(node):
                self.trajectory.objections["garbles"] += 1
            elif self._is_unsure(node):
                self.trajectory.objections["unsure"] += 1
            else:
                self.best = node

    def _better_than_best(self, nodes: list[Node]) -> list[Node]:
        """The highest rank comes first."""
        if self.best:
            nodes = [node for node in nodes if self._rank(node) > self._rank(self.best)]
        return sorted(nodes, key=self._rank, reverse=True)

    def _order_frontier(self) -> None:
        """Reading may lower a text, so it goes on until all that are next to edit are read."""
        while True:
            worthwhile = [node for node in self.frontier if self._is_worth_editing(node)]
            self.frontier = sorted(worthwhile, key=self._promise, reverse=True)
            unread = [node for node in self._next_to_edit() if node.is_unread]
            if not unread:
                return
            self._read(unread)

    def _record(self, former_best: Node | None) -> None:
        """Add the round's new best repair to the trajectory, or else its most promising text."""
        shown = self.best if self.best is not former_best else next(iter(self.frontier), None)
        if shown is None:
            return
        shown.confidence = shown.least_probability
        answer = self.trajectory.answer
        # A repair with the answer's value takes its place only if this search gave that answer.
        is_better = shown.score.beats(answer.score) or former_best is answer
        self.trajectory.add(shown, is_answer=shown is self.best and is_better)

    def _reads_badly(self, node: Node) -> bool:
        return self.limits.guards and node.surprise > self.limits.max_surprise

    def _reads_badly_alone(self, node: Node) -> bool:
        """Whether any of its edits does, without the prompt."""
        if self.ranker is self.reader:
            return False
        changes = [each.change for each in (node, *node.sources()) if each.source]
        return max(self.reader.surprises(changes)) > self.limits.max_surprise

    def _is_unsure(self, node: Node) -> bool:
        least = self.limits.min_confidence
        if least is None:
            least = 0 if self.has_reader else MIN_CONFIDENCE
        return self.limits.guards and node.least_probability < least

    def _is_worth_editing(self, node: Node) -> bool:
        if node.score.reaches(self.target) or self._reads_badly(node):
            return False
        if self.best and self.best.score.reaches(self.target):
            could_be_better = node.search_score > self.best.search_score + COST_OF_AN_EDIT
            return could_be_better and not self.is_long
        if self._beats_draft(node):
            # Far under the pace that the rounds allow, it will not arrive.
            least_pace = (1.0 if self.is_long else 0.5) / self.limits.rounds
            return self._gap_closed(node) >= least_pace * (node.edits - 1)
        return node.edits < MOST_EDITS_WITHOUT_GAIN and node.log_probability > LEAST_LOG_PROBABILITY

    def _beats_draft(self, node: Node) -> bool:
        return node.score.beats(self.root.score)

    def _passes(self, node: Node) -> bool:
        return self._beats_draft(node) if self.target is None else node.score.reaches(self.target)

    def _rank(self, node: Node) -> tuple[float, float]:
        """As a repair. Value counts first, but not beyond the target."""
        value = node.score.value or 0.0
        if self.target is not None:
            value = min(value, self.target)
        return value, node.search_score

    def _promise(self, node: Node) -> float:
        """As a text to edit again."""
        promise = node.search_score + WHOLE_GAP_BONUS * self._gap_closed(node)
        return promise + PROGRESS_BONUS if node.is_progress else promise

    def _gap_closed(self, node: Node) -> float:
        """The share of the way from the draft's value to the target."""
        first = self.root.score.value or 0.0
        gain = (node.score.value or 0.0) - first
        gap = abs(gain) if self.target is None else self.target - first
        return gain / (gap or 1)
