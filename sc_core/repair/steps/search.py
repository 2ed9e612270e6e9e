"""A corrector that ranks edits is searched.

The value checks its proposals best first, and the most promising that still fail are edited again.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile

from sc_core.data.records import Request, prompt_text
from sc_core.repair.candidates import Candidate, Costs, Trajectory
from sc_core.repair.guards import Passage, Rises, objection, reads_fluency, surprises
from sc_core.repair.policy import CORRECT, Policy
from sc_core.repair.steps.base import Step, Wave
from sc_core.repair.steps.correcting import may_correct
from sc_core.repair.tools import Tools

#: How many texts are edited again in a round with no gain, and how many are checked at a time.
BEAM, WAVE = 3, 16
#: Of a round's texts, the fluency model may read so many that pass or, with none, that gained.
MOST_READ, MOST_GAINS = 96, 8
#: A long draft's edits share few words, so past this many characters fewer are read.
SHORT_DRAFT = 150
#: A nat of the fluency model counts as so much.
FLUENCY_WEIGHT = 2.5
#: A text whose merit is this far below the best repair's is not worth reading.
MARGIN = 12.0
#: What closing the whole gap in value is worth, in nats, when choosing what to edit again.
PROGRESS = 12.0
MIN_CONFIDENCE = 0.002
#: How many texts the fluency model reads first. Each further reading takes four times as many.
FIRST_READ = 2


@dataclass(eq=False)
class Node(Candidate):
    """A candidate with its place in the search, some edits away from the root."""

    #: The node that it is an edit of. Only the root has none.
    source: "Node | None" = None
    edits: int = 0
    log_probability: float = 0.0
    #: That of the last edit. While it waits for the fluency model, the least that it can be.
    surprise: float = 0.0
    waits: bool = False
    #: The probability of those of its edits that were checked and changed nothing for the better.
    ruled_out: float = 0.0

    def sources(self) -> list["Node"]:
        return [self.source, *self.source.sources()] if self.source else []

    @cached_property
    def passage(self) -> Passage:
        source = self.source or self
        return Passage.of(source.text, self.text, source.score.feedback)

    @property
    def merit(self) -> float:
        return self.log_probability - FLUENCY_WEIGHT * sum(
            step.surprise for step in (self, *self.sources())
        )

    @property
    def least_probability(self) -> float:
        """The probability of the least likely run of edits that ended in a gain."""
        before = next((step for step in self.sources() if step.is_gain), None)
        if before is None:
            return math.exp(self.log_probability)
        last_run = math.exp(self.log_probability - before.log_probability)
        return min(last_run, before.least_probability)

    @property
    def is_gain(self) -> bool:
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
        self.trajectory, self.tools = trajectory, tools
        self.settings, self.target = tools.settings, tools.target
        self.prompt, draft = prompt_text(trajectory.row.prompt), trajectory.current
        self.root = Node(draft.text, draft.step, draft.parent, draft.score)
        self.open, self.seen = [self.root], {draft.text}
        self.reads = reads_fluency(self.settings)
        self.most_read = max(MOST_READ * SHORT_DRAFT // max(len(draft.text), SHORT_DRAFT), 16)
        #: This round's proposals, best first, and those of them that were checked.
        self.waiting: list[Node] = []
        self.checked: list[Node] = []
        self.best: Node | None = None
        self.objections = trajectory.objections
        #: Later rounds meet the same passages again.
        self.rises: Rises = {}

    def expand(self) -> int:
        """Ask for edits of the most promising texts. Returns the number of calls."""
        parents = self.leaders()
        self.open = self.open[len(parents) :]
        children: dict[str, Node] = {}
        for rank, parent in enumerate(parents):
            most = max(self.settings.inference.checks >> (rank + (len(parents) > 1)), 1)
            said = (parent.score.feedback or "") if self.tools.shows_feedback else None
            proposals = self.tools.propose(Request(self.prompt, parent.text, said), most + 1)
            for proposal in [each for each in proposals if each.text not in self.seen][:most]:
                chance = parent.log_probability + proposal.log_probability
                child = Node(proposal.text, CORRECT, parent, source=parent)
                child.edits, child.log_probability = parent.edits + 1, chance
                children.setdefault(proposal.text, child)
        self.waiting = sorted(children.values(), key=lambda node: -node.merit)
        self.checked = []
        return len(parents)

    def next_wave(self) -> list[Node]:
        """What to check next: nothing, once the rest could not beat what has passed."""
        passed = [node for node in self.checked if self.passes(node)]
        leader = passed[0] if passed else self.best
        if leader and leader.score.reaches(self.target):
            least = leader.merit - MARGIN * self.reads
            self.waiting = [
                n for n in self.waiting if n.merit > least and len(passed) < self.most_read
            ]
        wave, self.waiting = self.waiting[:WAVE], self.waiting[WAVE:]
        self.seen.update(node.text for node in wave)
        return wave

    def take(self, node: Node) -> None:
        """Keep a checked text, unless it is worse than its parent or a guard objects."""
        score = node.score
        if node.source and not node.is_gain:
            node.source.ruled_out += math.exp(node.log_probability - node.source.log_probability)
        if node.source is None or score.value is None or node.source.score.beats(score):
            return
        # Where the fluency model reads, few that still fail go further, and `shortlist` asks then.
        if (self.reads and not self.passes(node)) or self.allows(node):
            self.checked.append(node)

    def allows(self, node: Node) -> bool:
        if not self.settings.inference.guards:
            return True
        said = "\n".join(step.score.feedback or "" for step in node.sources())
        if reason := objection(self.settings, self.prompt, self.root.text, said, node.text):
            self.objections[reason] += self.passes(node)
        return not reason

    def leaders(self) -> list[Node]:
        """The texts to edit next."""
        return self.open[: 1 if self.open and self.open[0].is_gain else BEAM]

    def shortlist(self) -> list[Node]:
        """The round's best steps. The fluency model reads one only once it could be chosen."""
        steps = [n for n in self.checked if (n.is_progress if self.reads else n.is_gain)]
        steps.sort(key=lambda node: -self.promise(node))
        nodes = list(filter(self.passes, steps))[: self.most_read]
        nodes = nodes or list(islice(filter(self.allows, steps), MOST_GAINS))
        for node in nodes if self.reads else ():
            node.surprise, node.waits = node.passage.least_surprise, True
        return nodes

    def read(self, nodes: list[Node]) -> None:
        """Each draft's are read apart from the others', so that no repair depends on its batch."""
        found = surprises(self.settings, [node.passage for node in nodes], self.rises)
        for node, surprise in zip(nodes, found, strict=True):
            node.surprise, node.waits = surprise, False

    def settle(self) -> None:
        """End a round: choose the best repair so far, and what to edit next."""
        for node in self.checked:
            # What the value has ruled out leaves its probability to the gains.
            if node.source and node.is_gain:
                node.log_probability -= math.log1p(-min(node.source.ruled_out, 0.9))
        before, steps = self.best, self.shortlist()
        self.choose(
            list(filter(self.passes if self.settings.inference.guards else self.gains, steps))
        )
        # An edit that the fluency model has not read could garble the text for the next to mend.
        level = [] if self.reads else [n for n in self.checked if not n.is_gain]
        self.open += level + steps
        while True:
            self.open = sorted(
                filter(self.is_worth_editing, self.open), key=self.promise, reverse=True
            )
            if not (waiting := [node for node in self.leaders() if node.waits]):
                break
            self.read(waiting)
        shown = self.best if self.best is not before else next(iter(self.open), None)
        if shown:
            shown.confidence = shown.least_probability
            is_answer = shown is self.best and shown.score.beats(self.trajectory.answer.score)
            is_better_reading = before is self.trajectory.answer and shown is self.best
            self.trajectory.add(shown, is_answer or is_better_reading)

    def choose(self, repairs: list[Node]) -> None:
        """Reading can only lower a rank, so the first that the guards allow is the best."""
        limits, count = self.settings.inference, FIRST_READ
        least = limits.min_confidence
        if least is None:
            least = 0 if self.reads else MIN_CONFIDENCE
        while repairs := [
            n for n in repairs if not self.best or self.rank(n) > self.rank(self.best)
        ]:
            repairs.sort(key=self.rank, reverse=True)
            if repairs[0].waits:
                self.read(list(takewhile(lambda node: node.waits, repairs))[:count])
                count *= 4
                continue
            node = repairs.pop(0)
            if limits.guards and node.surprise > limits.max_surprise:
                self.objections["garbles"] += 1
            elif limits.guards and node.least_probability < least:
                self.objections["unsure"] += 1
            else:
                self.best = node

    def is_worth_editing(self, node: Node) -> bool:
        limits = self.settings.inference
        if node.score.reaches(self.target) or (
            limits.guards and node.surprise > limits.max_surprise
        ):
            return False
        if self.best and self.best.score.reaches(self.target):
            return node.merit > self.best.merit + 1
        if self.gains(node):
            # At under half the pace that the rounds allow, it will not arrive.
            return self.way_gone(node) >= (node.edits - 1) / (2 * limits.rounds)
        # With no gain to show, only likely edits are followed up.
        return node.edits < 3 and node.log_probability > -7

    def gains(self, node: Node) -> bool:
        return node.score.beats(self.root.score)

    def passes(self, node: Node) -> bool:
        return self.gains(node) if self.target is None else node.score.reaches(self.target)

    def rank(self, node: Node) -> tuple[float, float]:
        value = node.score.value or 0.0
        return (value if self.target is None else min(value, self.target)), node.merit

    def promise(self, node: Node) -> float:
        return node.merit + PROGRESS * self.way_gone(node) + node.is_progress

    def way_gone(self, node: Node) -> float:
        """The share of the way from the draft's value to the target."""
        first, now = self.root.score.value or 0.0, node.score.value or 0.0
        gap = abs(now - first) if self.target is None else self.target - first
        return (now - first) / (gap or 1)


class Searching(Step):
    needs_feedback = False

    def __init__(self, name: str, policy: Policy, trajectories: list[Trajectory]) -> None:
        super().__init__(name, policy, trajectories)
        self.searches = [Search(each, self.tools) for each in self.live]

    @property
    def rounds(self) -> int:
        return self.limits.rounds

    def wants(self, trajectory: Trajectory) -> bool:
        return super().wants(trajectory) and may_correct(self.policy, trajectory)

    def propose(self, costs: Costs) -> Iterator[Wave]:
        self.searches = [search for search in self.searches if search.open]
        costs["corrector_calls"] = sum(search.expand() for search in self.searches)
        while wave := [(search, node) for search in self.searches for node in search.next_wave()]:
            yield [(search.trajectory, node) for search, node in wave]
            for search, node in wave:
                if node.objection is None:
                    costs["checks"] += 1
                    costs["unscored_edits"] += node.score.value is None
                search.take(node)

    def choose(self, checked: dict[Trajectory, list[Candidate]]) -> None:
        for search in self.searches:
            search.settle()
