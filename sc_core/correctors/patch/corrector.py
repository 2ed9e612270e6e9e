"""`patch` as a corrector: what training, the repair loop and exports call."""

import math
import random
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import torch

from sc_core.correctors.base import Proposal, Proposer, Step
from sc_core.correctors.patch.knowledge import Knowledge
from sc_core.correctors.patch.learning import make_lesson, summed_loss
from sc_core.correctors.patch.network import PatchNetwork
from sc_core.correctors.patch.proposing import propose
from sc_core.correctors.patch.reading import Reading
from sc_core.data.records import Completion, Decoding, Example, Request
from sc_core.models.loading.device import choose_placement, without_onednn
from sc_core.models.loading.hub import SAFE_FILES, find_model
from sc_core.models.loading.word_vectors import WordEncoder, word_encoder
from sc_core.models.training.learner import Learner
from sc_core.settings.options import PatchOptions
from sc_core.settings.sections import Settings
from sc_core.text.sharing import SHARED_BY
from sc_core.text.tokens import split

#: AdamW's settings. The second moment forgets faster than by default, since training is short.
WEIGHT_DECAY = 0.05
BETAS = (0.9, 0.98)
#: Where one correction is asked for, it is chosen among so many proposals that are new.
PROPOSALS_PER_CORRECTION = 32
#: Weighing a span's fillers is the slow part, so a call for few proposals looks at few spans.
PROPOSALS_PER_SPAN = 2
FEWEST_SPANS = 4


class PatchCorrector(Proposer):
    knowledge: Knowledge
    network: PatchNetwork
    learner: Learner
    _is_warm: bool

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        compute = settings.compute
        section = settings.corrector
        self.device = choose_placement(compute.device, "float32", compute.threads).device
        self.options = PatchOptions.model_validate(section.options)
        self.encoder_folder = find_model(
            section.model, section.revision, settings.folder, "corrector.model"
        )

    @cached_property
    def encoder(self) -> WordEncoder:
        return word_encoder(self.encoder_folder, str(self.device))

    def prepare(self, examples: Sequence[Example]) -> None:
        self._build(Knowledge.gather(examples, self.encoder, self.options.known_words))

    def learn(self, batch: Sequence[Example], rate_factor: float, seed: int) -> Step:
        rng = random.Random(seed)
        counts = Counter[str]()
        lessons = []
        for pair in batch:
            if lesson := make_lesson(self.knowledge, pair, rng, counts):
                lessons.append(lesson)
        if not lessons:
            return Step(None, counts)

        def losses(share: slice, _tokens: int) -> Iterator[torch.Tensor]:
            if lessons[share]:
                yield summed_loss(self.network, lessons[share]) / len(lessons)

        with without_onednn():
            return Step(self.learner.update(losses, rate_factor, seed), counts)

    def propose(self, request: Request, most: int) -> list[Proposal]:
        reading = Reading(self.knowledge, request.prompt, request.text, request.feedback)
        spans = min(self.options.spans, max(most // PROPOSALS_PER_SPAN, FEWEST_SPANS))
        with torch.inference_mode(), without_onednn():
            return propose(self.network, reading, most, spans)

    def question(self, prompt: str) -> str:
        return self.knowledge.patterns.question(prompt).string

    def warm(self) -> None:
        """The first proposal builds the log's indexes, and reads the dictionary."""
        if not self._is_warm:
            self.propose(Request("Describe a cat.", "It is a small animal.", 'add "cat"'), 8)
            self._is_warm = True

    def correct(self, requests: Sequence[Request], decoding: Decoding) -> list[Completion]:
        completions = []
        for request in requests:
            proposals = self.propose(request, PROPOSALS_PER_CORRECTION + len(request.seen))
            chosen = _choose(proposals, request, decoding)
            completions.append(Completion(chosen.text, input_tokens=len(split(request.text))))
        return completions

    def save(self, folder: Path) -> None:
        self.knowledge.write(folder)
        self.learner.save(folder)

    def load(self, folder: Path) -> None:
        # All checkpoints of a run share their knowledge, and building on it takes seconds.
        held = getattr(self, "knowledge", None)
        knowledge = Knowledge.read(folder, self.encoder, held)
        if knowledge is not held:
            self._build(knowledge)
        self.learner.load_weights(folder)

    def resume(self, folder: Path) -> None:
        self.load(folder)
        self.learner.load_optimizer(folder)

    def export(self, folder: Path) -> dict[str, object]:
        self.knowledge.write(folder)
        self.learner.save_weights(folder)
        (folder / "encoder").mkdir()
        for pattern in SAFE_FILES:
            for file in self.encoder_folder.glob(pattern):
                shutil.copyfile(file, folder / "encoder" / file.name)
        return {"model": str(folder / "encoder"), "revision": None}

    def limits(self) -> str:
        return (
            "It reads prompts and drafts of any length, and keeps every byte outside its edits. "
            f"It keeps only words and phrases that {SHARED_BY} or more training rows share, and no "
            "number, id, name or address of theirs."
        )

    def _build(self, knowledge: Knowledge) -> None:
        """A new network and optimizer, for this knowledge's vocabulary."""
        self.knowledge = knowledge
        self._is_warm = False
        torch.manual_seed(self.settings.loop.seed)
        network = PatchNetwork(len(knowledge.lexicon.keys), self.options.width)
        self.network = network.to(self.device).eval()
        section = self.settings.corrector
        self.learner = Learner(
            self.network, section.learning_rate, section.dropout, WEIGHT_DECAY, BETAS
        )


def _choose(proposals: list[Proposal], request: Request, decoding: Decoding) -> Proposal:
    best = proposals[0]
    if decoding.mode == "branch":
        stale = {request.text, *request.seen}
        return next((each for each in proposals if each.text not in stale), best)
    if decoding.mode == "sample":
        weights = [
            math.exp((each.log_probability - best.log_probability) / decoding.temperature)
            for each in proposals
        ]
        return random.Random(request.seed).choices(proposals, weights)[0]
    return best
