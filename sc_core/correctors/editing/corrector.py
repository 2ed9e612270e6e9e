"""What the five edit models share as correctors: windows, context, passes, learning and files."""

import json
import logging
import random
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch

from sc_core.base.digests import derive_seed
from sc_core.base.errors import SelfcorrectError, describe
from sc_core.correctors.base import Corrector, Step
from sc_core.correctors.editing.choosing import Chooser
from sc_core.correctors.editing.copying import Copies, usual_words
from sc_core.correctors.editing.realizing import Realizer, Style
from sc_core.correctors.editing.refining import Draft, refine
from sc_core.correctors.editing.shared import SharedPairs
from sc_core.correctors.editing.text import Token, words
from sc_core.correctors.editing.windows import paired_windows, windows
from sc_core.data.records import Completion, Decoding, Example, Request
from sc_core.models.kernels.matrices import Matrices
from sc_core.models.loading.device import choose_placement
from sc_core.models.loading.language_model import batches_by_length
from sc_core.models.loading.memory import in_parts
from sc_core.models.training.learner import Learner
from sc_core.settings.sections import Settings
from sc_core.text.sharing import SHARED_BY

STATE = "editor.json"
#: How many edits branching forces, one after another, to find a text not yet seen.
BRANCHES = 6
Labels = TypeVar("Labels")
log = logging.getLogger("selfcorrect")


class Inexpressible(Exception):
    """A pair that a model's edits cannot make."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail


@dataclass(frozen=True)
class Lesson(Generic[Labels]):
    source: list[Token]
    context: list[int]
    labels: Labels


class EditCorrector(Corrector, Generic[Labels]):
    #: How many passes one correction makes at most, unless `inference.passes` says.
    passes = 1
    repairs_case = False
    #: Scales the tokens of a batch. Padding costs less in small ones, all else in large.
    pass_scale = 1.0
    #: Whether its matrices are large enough to gain from a layout. Small ones lose.
    lays_out = False
    weight_decay, betas = 0.0, (0.9, 0.999)
    #: The most tokens of a window, and of the context beside it.
    window: int
    context_room: int
    network: Any

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        compute = settings.compute
        self.placement = choose_placement(compute.device, compute.precision, compute.threads)
        self.device, self._state = self.placement.device, dict[str, Any]()

    @abstractmethod
    def gather(self, shared: SharedPairs) -> dict[str, Any]:
        """The vocabulary, as JSON, from what the first pairs' rows share."""

    @abstractmethod
    def build(self, vocabulary: dict[str, Any]) -> torch.nn.Module:
        """Take up a vocabulary, and make the network for it."""

    @abstractmethod
    def split(self, text: str) -> list[Token]:
        """The tokens that it edits."""

    @abstractmethod
    def ids(self, text: str) -> list[int]:
        """How the network reads a text."""

    @abstractmethod
    def label(self, source: list[Token], target: list[Token]) -> tuple[Labels, list[Token]]:
        """A pair's labels, and the tokens that applying them gives. Raises Inexpressible."""

    @abstractmethod
    def loss(self, lessons: Sequence[Lesson[Labels]], rng: random.Random) -> torch.Tensor:
        """Its mean over the lessons."""

    @abstractmethod
    def edit(self, drafts: Sequence[Draft], sources: Sequence[list[Token]]) -> list[list[Token]]:
        """One pass over each draft, whose tokens are in `sources`."""

    def context_ids(self, text: str) -> list[int]:
        """How the network reads the prompt and the feedback."""
        return self.ids(text)

    def new_learner(self) -> Learner:
        section = self.settings.corrector
        return Learner(
            self.network, section.learning_rate, section.dropout, self.weight_decay, self.betas
        )

    def size(self, word: str) -> int:
        """How much of a window a word takes."""
        return len(self.ids(word))

    def cap(self, length: int, context: int) -> int:
        """How many tokens a window of this length may come to have."""
        return max(10, 2 * length + 4)

    def prepare(self, examples: Sequence[Example]) -> None:
        distinct = list(dict.fromkeys(examples))
        self._take_up(self._first_state(distinct))
        counts, details = Counter[str](), Counter[str]()
        self.lessons(distinct, 0, counts, details)
        notes = [
            f"{name.replace('_', ' ')}: {count}"
            for name, count in sorted((+counts).items())
            if name != "learned"
        ]
        if details:
            notes.append(
                "most often lacking: " + ", ".join(repr(d) for d, _ in details.most_common(5))
            )
        log.info(
            "Of %d different pairs, %d windows can be learned. %s",
            len(distinct),
            counts["learned"],
            "; ".join(notes),
        )

    def lessons(
        self,
        examples: Sequence[Example],
        seed: int,
        counts: Counter[str],
        details: Counter[str] | None = None,
    ) -> list[Lesson[Labels]]:
        found, rng = [], random.Random(seed)
        for example in examples:
            # Were feedback always there, its absence would mean "copy" and nothing else.
            blind = rng.random() < self.settings.corrector.blind_share
            copies = self._copies(
                example.prompt, example.worse, None if blind else example.feedback
            )
            context, cut = self._context(example.prompt, copies.feedback)
            counts["input_cut"] += cut
            for outcome in self._labelled(example.worse, copies.hide(example.better)):
                if isinstance(outcome, Inexpressible):
                    counts[f"dropped_{outcome.reason}"] += 1
                    if details is not None and outcome.detail:
                        details[outcome.detail] += 1
                else:
                    source, labels, exact = outcome
                    counts.update(learned=1, approximated=not exact)
                    found.append(Lesson(source, context, labels))
        return found

    def learn(self, batch: Sequence[Example], rate_factor: float, seed: int) -> Step:
        counts: Counter[str] = Counter()
        if not (lessons := self.lessons(batch, seed, counts)):
            return Step(None, counts)

        def losses(share: slice, budget: int) -> Iterator[torch.Tensor]:
            shard, rng = lessons[share], random.Random(derive_seed(seed, share.start))
            for part in batches_by_length(
                [len(n.source) + len(n.context) + 2 for n in shard], budget
            ):
                with self.placement.autocast():
                    loss = self.loss([shard[index] for index in part], rng)
                yield loss * len(part) / len(lessons)

        return Step(self.learner.update(losses, rate_factor, seed), counts)

    def correct(self, requests: Sequence[Request], decoding: Decoding) -> list[Completion]:
        results = self._attempt(requests, decoding, forced=0)
        for forced in range(1, BRANCHES + 1) if decoding.mode == "branch" else ():
            if stuck := [n for n, ask in enumerate(requests) if results[n].text in ask.seen]:
                again = self._attempt([requests[n] for n in stuck], decoding, forced)
                for place, made in zip(stuck, again, strict=True):
                    spent = results[place]
                    results[place] = replace(
                        made, calls=spent.calls + made.calls, tokens=spent.tokens + made.tokens
                    )
        return results

    def save(self, folder: Path) -> None:
        (folder / STATE).write_text(json.dumps(self._state))
        self.learner.save(folder)

    def load(self, folder: Path) -> None:
        try:
            state = json.loads((folder / STATE).read_bytes())
            if state != self._state:
                self._take_up(state)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise SelfcorrectError(
                f"{folder / STATE}, an edit model's vocabulary, is missing or damaged "
                f"({describe(error)}). Run `selfcorrect train` again to rebuild it."
            ) from error
        self.learner.load_weights(folder)

    def resume(self, folder: Path) -> None:
        self.load(folder)
        self.learner.load_optimizer(folder)

    def limits(self) -> str:
        windows = (
            f"A draft over {self.window} tokens is edited in windows, each without the others."
        )
        if "shared_by" not in self._state:
            return (
                f"{windows} An earlier version made its vocabulary, so {STATE} may hold rare "
                "words, names and numbers of the training rows. Train it anew to be rid of them."
            )
        vocabulary = (
            f"Its vocabulary has only words that {SHARED_BY} or more training rows share, and no "
            "number, id, name or address of theirs."
        )
        if not self.settings.corrupts_drafts:
            vocabulary += " In a script with no capitals, a name is kept like any other word."
        return f"{windows} {vocabulary}"

    def export(self, folder: Path) -> dict[str, object]:
        (folder / STATE).write_text(json.dumps(self._state))
        self.learner.save_weights(folder)
        return {}

    def _first_state(self, pairs: Sequence[Example]) -> dict[str, Any]:
        """All that goes into its file beside the weights."""
        corrupted = self.settings.corrupts_drafts
        shared = SharedPairs(pairs, corrupted)
        style = Style.learn(dict.fromkeys(pair.better for pair in pairs), shared.words)
        state: dict[str, Any] = {"shared_by": SHARED_BY, "style": asdict(style)}
        if self.settings.corrector.options.get("copy_words"):
            usual = state["usual"] = [word for word in usual_words(pairs) if word in shared.words]
            taught = [Copies(p.prompt, p.worse, p.feedback, usual).taught(p) for p in pairs]
            shared = SharedPairs(taught, corrupted)
        #: Only `prepare` has these, and no file does.
        self.shared_words = shared.words
        return state | {"vocabulary": self.gather(shared)}

    def _take_up(self, state: dict[str, Any]) -> None:
        torch.manual_seed(derive_seed(self.settings.loop.seed, "network"))
        # As it will come back from its file.
        self._state = json.loads(json.dumps(state))
        self.network = self.build(self._state["vocabulary"]).to(self.device).eval()
        if self.lays_out:
            Matrices().serve(self.network)
        self.realizer = Realizer(Style(**state["style"]), self.repairs_case)
        self.learner = self.new_learner()
        self.learner.pass_tokens = int(self.pass_scale * self.learner.pass_tokens)
        self._labelled = lru_cache(1 << 16)(self._label_windows)

    def _label_windows(
        self, worse: str, better: str
    ) -> list[tuple[list[Token], Labels, bool] | Inexpressible]:
        outcomes: list[tuple[list[Token], Labels, bool] | Inexpressible] = []
        for old, new in paired_windows(worse, better, self.size, self.window):
            source, target = self.split(old), self.split(new)
            try:
                if len(target) > max(2 * self.window, self.settings.corrector.max_new_tokens):
                    raise Inexpressible("over_max_new_tokens")
                labels, made = self.label(source, target)
            except Inexpressible as fault:
                outcomes.append(fault.with_traceback(None))
            else:
                exact = self.realizer.realize(old, source, made).strip() == new.strip()
                outcomes.append((source, labels, exact))
        return outcomes

    def _copies(self, prompt: str, draft: str, feedback: str | None) -> Copies:
        return Copies(prompt, draft, feedback, self._state.get("usual"))

    def _context(self, prompt: str, feedback: str | None) -> tuple[list[int], bool]:
        """The prompt and the feedback, and whether their start had to be cut."""
        ids = self.context_ids(f"{prompt} | {feedback}" if feedback else prompt)
        return ids[max(0, len(ids) - self.context_room) :], len(ids) > self.context_room

    def _attempt(
        self, requests: Sequence[Request], decoding: Decoding, forced: int
    ) -> list[Completion]:
        inference, by_request = self.settings.inference, []
        for ask in requests:
            copies = self._copies(ask.prompt, ask.text, ask.feedback)
            context, cut = self._context(ask.prompt, copies.feedback)
            window_drafts = []
            for number, text in enumerate(windows(ask.text, self.size, self.window)):
                rng = random.Random(derive_seed(ask.seed, number, forced))
                chooser = Chooser(
                    inference.keep_bias, inference.edit_threshold, decoding, rng, forced
                )
                cap = min(self.cap(self._length(text), len(context)), 2 * self.window)
                window_drafts.append(Draft(text, context, chooser, cap))
            if forced and len(window_drafts) == 1:  # A later pass must not undo the forced edit.
                window_drafts[0].avoid = set(map(copies.hide, ask.seen))
            by_request.append((window_drafts, cut, copies))
        drafts = [draft for group, *_ in by_request for draft in group]
        lengths = [self._length(draft.text) + len(draft.context) + 2 for draft in drafts]
        with self.placement.inference(self.network):
            for batch in batches_by_length(lengths, 2 * self.learner.pass_tokens):
                refine(
                    [drafts[n] for n in batch],
                    partial(in_parts, self._pass),
                    self._length,
                    inference.passes or self.passes,
                )
        return [
            Completion(
                copies.reveal("".join(draft.text for draft in group)),
                tokens=sum(draft.passes * self._length(draft.text) for draft in group),
                input_cut=cut,
                input_tokens=self._length(ask.text) + sum(len(draft.context) for draft in group),
            )
            for ask, (group, cut, copies) in zip(requests, by_request, strict=True)
        ]

    def _pass(self, drafts: Sequence[Draft]) -> list[str]:
        sources = [self.split(draft.text) for draft in drafts]
        edited = zip(drafts, sources, self.edit(drafts, sources), strict=True)
        return [self.realizer.realize(draft.text, source, new) for draft, source, new in edited]

    def _length(self, text: str) -> int:
        return sum(self.size(word.text) for word in words(text))
