"""`patch` as a corrector: learning edits from pairs, and proposing them best first."""

import math
import random
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from sc_core.correctors.base import Proposal, Proposer, Step
from sc_core.correctors.patch.fillers import Fillers
from sc_core.correctors.patch.fitting import Fitting
from sc_core.correctors.patch.knowledge import Knowledge
from sc_core.correctors.patch.labels import label
from sc_core.correctors.patch.meaning import (
    meaning_cost,
    repetition_cost,
    self_comparison_cost,
    without_needless_brackets,
)
from sc_core.correctors.patch.network import NEVER, Encoded, PatchNetwork
from sc_core.correctors.patch.reading import Reading
from sc_core.data.records import Completion, Decoding, Example, Request
from sc_core.models.loading.device import choose_placement, without_onednn
from sc_core.models.loading.hub import SAFE_FILES, find_model
from sc_core.models.loading.word_vectors import WordEncoder, word_encoder
from sc_core.models.training.learner import Learner
from sc_core.settings.options import PatchOptions
from sc_core.settings.sections import Settings
from sc_core.text.edits import Edit, Scope, scoped
from sc_core.text.facts import own_facts
from sc_core.text.sharing import SHARED_BY
from sc_core.text.tokens import split

#: A pair's filler is learned against so many of the others.
RIVALS = 31
#: Spans are weighed until they hold this much of the probability.
SPAN_MASS = 0.99


@dataclass(frozen=True)
class Lesson:
    reading: Reading
    #: None teaches it to leave the text alone.
    edit: Edit | None = None
    #: The features of some fillers: first the right one, if a source offers it.
    fillers: tuple[np.ndarray, np.ndarray] | None = None
    #: For each scope, whether it gives the right text. None if no source offers the filler.
    scopes: list[bool] | None = None
    #: The log of how many fillers each of the wrong ones stands for.
    boost: float = 0.0


class PatchCorrector(Proposer):
    knowledge: Knowledge
    network: PatchNetwork
    learner: Learner

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        compute, section = settings.compute, settings.corrector
        self.device = choose_placement(compute.device, "float32", compute.threads).device
        self.options = PatchOptions.model_validate(section.options)
        self.folder = find_model(
            section.model, section.revision, settings.folder, "corrector.model"
        )

    @cached_property
    def encoder(self) -> WordEncoder:
        return word_encoder(self.folder, str(self.device))

    def prepare(self, examples: Sequence[Example]) -> None:
        self._take_up(Knowledge.gather(examples, self.encoder, self.options.known_words))

    def learn(self, batch: Sequence[Example], rate_factor: float, seed: int) -> Step:
        rng, counts = random.Random(seed), Counter[str]()
        lessons = [found for each in batch if (found := self._lesson(each, rng, counts))]
        if not lessons:
            return Step(None, counts)

        def losses(share: slice, _tokens: int) -> Iterator[torch.Tensor]:
            if lessons[share]:
                yield self._loss(lessons[share]) / len(lessons)

        with without_onednn():
            return Step(self.learner.update(losses, rate_factor, seed), counts)

    def propose(self, request: Request, most: int) -> list[Proposal]:
        reading = self._read(request.prompt, request.text, request.feedback, answer=None)
        fillers, fitting = Fillers(reading), Fitting(reading)
        with torch.inference_mode(), without_onednn():
            encoded = self.network.encode([reading])
            keep, spans = self._likeliest_spans(encoded)
            # Logs that taught only deletions may leave a gap with nothing to put in it.
            filled = {span: offered for span in spans if (offered := fillers.for_span(*span))}
            if not filled:
                return [Proposal(request.text, keep)]
            spans, offers = {span: spans[span] for span in filled}, list(filled.values())
            chances, scopes = self.network.fillers(
                encoded,
                [(0, *span) for span in spans],
                [
                    fitting.describe(*span, offered)
                    for span, offered in zip(spans, offers, strict=True)
                ],
            )
            chances = chances[:, :-1] + self.network.tensor(list(spans.values()))[:, None]
            # [spans, fillers, scopes]
            table = (chances[..., None] + scopes.log_softmax(-1)).cpu().numpy()
        places, phrases = list(spans), [list(offered) for offered in offers]
        weighed: dict[tuple[Edit, ...], float] = {}
        for flat in np.argsort(-table, axis=None, kind="stable")[: 4 * most + 64]:
            span, filler, scope = map(int, np.unravel_index(flat, table.shape))
            if (chance := float(table[span, filler, scope])) < NEVER / 2:
                break
            edit = Edit(*places[span], phrases[span][filler])
            edit = without_needless_brackets(reading.text, edit)
            edits = tuple(scoped(reading.text, edit, Scope(scope)))
            chance -= meaning_cost(reading, edits) + repetition_cost(reading, edits)
            weighed[edits] = float(np.logaddexp(weighed.get(edits, -math.inf), chance))
        found = {request.text: keep}
        own = own_facts(request.prompt, request.text, request.feedback or "")
        for edits in sorted(weighed, key=lambda edits: -weighed[edits]):
            if len(found) > most:
                break
            # Edits that give the same text pool their probability.
            text = self.knowledge.patterns.spacing.apply(reading.text, edits)
            # Shared words and pieces of the row can still add up to a fact that the row lacks.
            if own.foreign(text):
                continue
            chance = weighed[edits] - self_comparison_cost(request.text, text)
            found[text] = float(np.logaddexp(found.get(text, -math.inf), chance))
        return sorted((Proposal(*item) for item in found.items()), key=lambda p: -p.log_probability)

    def correct(self, requests: Sequence[Request], decoding: Decoding) -> list[Completion]:
        completions = []
        for request in requests:
            proposals = self.propose(request, 32 + len(request.seen))
            if decoding.mode == "branch":
                stale = {request.text, *request.seen}
                proposals = [each for each in proposals if each.text not in stale] or proposals
            best = proposals[0]
            if decoding.mode == "sample":
                leads = (each.log_probability - best.log_probability for each in proposals)
                weights = [math.exp(lead / decoding.temperature) for lead in leads]
                (best,) = random.Random(request.seed).choices(proposals, weights)
            completions.append(Completion(best.text, input_tokens=len(split(request.text))))
        return completions

    def save(self, folder: Path) -> None:
        self.knowledge.write(folder)
        self.learner.save(folder)

    def load(self, folder: Path) -> None:
        # All checkpoints of a run share their knowledge, and building on it takes seconds.
        knowledge = Knowledge.read(folder, self.encoder, held := getattr(self, "knowledge", None))
        if knowledge is not held:
            self._take_up(knowledge)
        self.learner.load_weights(folder)

    def resume(self, folder: Path) -> None:
        self.load(folder)
        self.learner.load_optimizer(folder)

    def export(self, folder: Path) -> dict[str, object]:
        self.knowledge.write(folder)
        self.learner.save_weights(folder)
        (folder / "encoder").mkdir()
        for file in {file for pattern in SAFE_FILES for file in self.folder.glob(pattern)}:
            shutil.copyfile(file, folder / "encoder" / file.name)
        return {"model": str(folder / "encoder"), "revision": None}

    def limits(self) -> str:
        return (
            "It reads prompts and drafts of any length, and keeps every byte outside its edits. "
            f"It keeps only words and phrases that {SHARED_BY} or more training rows share, and no "
            "number, id, name or address of theirs."
        )

    def _take_up(self, knowledge: Knowledge) -> None:
        self.knowledge = knowledge
        torch.manual_seed(self.settings.loop.seed)
        self.network = (
            PatchNetwork(len(knowledge.lexicon.keys), self.options.width).to(self.device).eval()
        )
        section = self.settings.corrector
        self.learner = Learner(
            self.network, section.learning_rate, section.dropout, 0.05, (0.9, 0.98)
        )

    def _read(self, prompt: str, text: str, feedback: str | None, answer: str | None) -> Reading:
        """`answer` is given while learning, so that the row sees the logs as a new one would."""
        known = self.knowledge
        view = known.patterns.view(answer)
        return Reading(prompt, text, feedback, view, known.lexicon, known.vectors)

    def _lesson(self, example: Example, rng: random.Random, counts: Counter[str]) -> Lesson | None:
        worse, better = split(example.worse), split(example.better)
        found = label(worse, better, rng)
        if found is None and example.worse != example.better:
            spaced = worse.tokens == better.tokens
            counts["dropped_only_spaces_differ" if spaced else "dropped_rewrites"] += 1
            return None
        counts["learned"] += 1
        reading = self._read(example.prompt, example.worse, example.feedback, example.better)
        if found is None:
            return Lesson(reading)
        fillers = Fillers(reading)
        for edit in found.spellings:
            offers = fillers.for_span(edit.start, edit.end)
            wanted = _plain(edit.new)
            # An offer that differs only in case or spaces stands in, if the very one is lacking.
            same = [edit.new] if edit.new in offers else [n for n in offers if _plain(n) == wanted]
            if same:
                break
        else:
            counts["approximated_by_place_alone"] += 1
        others = [new for new in offers if new not in same]
        rivals = rng.sample(others, min(RIVALS, len(others)))
        if not (drawn := {new: offers[new] for new in (*same[:1], *rivals)}):
            return Lesson(reading, edit)
        described = Fitting(reading).describe(edit.start, edit.end, drawn)
        boost = math.log(len(others) / len(rivals)) if rivals else 0.0
        scopes = [scoped(worse, edit, scope) == scoped(worse, edit, found.scope) for scope in Scope]
        return Lesson(reading, edit, described, scopes if same else None, boost)

    def _loss(self, lessons: Sequence[Lesson]) -> torch.Tensor:
        network = self.network

        def picked(chances: torch.Tensor, columns: list[int]) -> torch.Tensor:
            return chances.gather(1, network.tensor(columns)[:, None]).sum()

        encoded = network.encode([lesson.reading for lesson in lessons])
        starts = [1 + lesson.edit.start if lesson.edit else 0 for lesson in lessons]
        total = picked(network.starts(encoded), starts)
        if edits := {n: lesson.edit for n, lesson in enumerate(lessons) if lesson.edit}:
            widths = network.ends(encoded, list(edits), [edit.start for edit in edits.values()])
            total = total + picked(widths, [edit.end - edit.start for edit in edits.values()])
        if filled := {n: lesson.fillers for n, lesson in enumerate(lessons) if lesson.fillers}:
            spans = [(n, edits[n].start, edits[n].end) for n in filled]
            wanted = network.tensor([lessons[n].scopes or [True] * len(Scope) for n in filled])
            offered = network.tensor([lessons[n].scopes is not None for n in filled])
            most = max(len(features) for features, _ in filled.values())
            boosts = network.tensor([[lessons[n].boost] * most for n in filled])
            boosts[:, 0] *= ~offered
            chances, scopes = network.fillers(encoded, spans, list(filled.values()), boosts)
            total = total + torch.where(offered, chances[:, 0], chances[:, -1]).sum()
            total = total + (scopes[:, 0].log_softmax(1) + NEVER * ~wanted).logsumexp(1).sum()
        return -total

    def _likeliest_spans(self, encoded: Encoded) -> tuple[float, dict[tuple[int, int], float]]:
        """The log-probability of keeping the text, and those of the best spans."""
        keep, *starts = self.network.starts(encoded)[0].tolist()
        best = sorted(range(len(starts)), key=lambda start: -starts[start])[: self.options.spans]
        widths = self.network.ends(encoded, [0] * len(best), best).cpu().numpy()
        table = widths + np.array([starts[start] for start in best])[:, None]
        spans, mass = dict[tuple[int, int], float](), 0.0
        for flat in np.argsort(-table, axis=None, kind="stable")[: self.options.spans]:
            row, width = divmod(int(flat), table.shape[1])
            if widths[row, width] < NEVER / 2 or (spans and mass > SPAN_MASS * -math.expm1(keep)):
                break
            spans[best[row], best[row] + width] = float(table[row, width])
            mass += math.exp(table[row, width])
        return keep, spans


def _plain(phrase: str) -> str:
    return "".join(phrase.lower().split(" "))
