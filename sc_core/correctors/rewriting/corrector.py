"""What the seq2seq and causal correctors share: a language model writes the text again."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import Levenshtein
import torch

from sc_core.base.digests import derive_seed
from sc_core.base.errors import SelfcorrectError
from sc_core.correctors.base import Corrector, Step
from sc_core.data.records import Completion, Decoding, Example, Request
from sc_core.models.decoding.search import Start, decode
from sc_core.models.decoding.stepper import Decoder, require_cache
from sc_core.models.loading.device import choose_placement
from sc_core.models.loading.hub import find_model
from sc_core.models.loading.language_model import Ids, LanguageModel
from sc_core.models.training.language_model import Supervised, Trainer, freeze_embeddings
from sc_core.models.training.learner import WEIGHTS
from sc_core.settings.sections import Settings


class RewritingCorrector(Corrector):
    seq2seq: bool

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        section, compute = settings.corrector, settings.compute
        self.folder = find_model(
            section.model, section.revision, settings.folder, "corrector.model"
        )
        placement = choose_placement(compute.device, compute.precision, compute.threads)
        self.model = LanguageModel(self.folder, placement)
        self.tokens = self.model.tokens
        if self.tokens.seq2seq != self.seq2seq:
            fitting = "seq2seq" if self.tokens.seq2seq else "causal"
            raise SelfcorrectError(
                f"corrector.kind is {section.kind!r}, but {section.model} is a {fitting} model. "
                f'Set corrector.kind = "{fitting}".'
            )
        require_cache(self.model, f"corrector.model: {section.model}")
        self.room, self.longest = self.tokens.limits(
            section.max_input_tokens, section.max_new_tokens
        )
        if section.lora_rank:
            self._add_adapters()
        elif section.freeze_embeddings:
            freeze_embeddings(self.model)
        self.trainer = Trainer(self.model, section.learning_rate, section.dropout)

    @abstractmethod
    def frame(self, text: str, feedback: str | None) -> tuple[Ids, Ids]:
        """The input's tokens before the prompt and after it."""

    @abstractmethod
    def lesson(self, example: Example, seed: int) -> tuple[str | None, Ids]:
        """The feedback to show in training, and the supervised tokens ahead of the better text."""

    def read_output(self, ids: Ids, request: Request) -> str:
        return self.tokens.decode(ids)

    def decoder(self, decoding: Decoding) -> Decoder:
        return self.model

    def encode_input(self, prompt: str, text: str, feedback: str | None) -> tuple[Ids | None, bool]:
        """The input, or None if the text alone is too long; and whether the prompt was cut."""
        before, after = self.frame(text, feedback)
        spare = self.room - len(self.tokens.wrap(before + after))
        if spare < 0:
            return None, True
        middle = self.tokens.encode(prompt)
        kept = middle[max(0, len(middle) - spare) :]
        return self.tokens.wrap(before + kept + after), len(kept) < len(middle)

    def encode_target(self, text: str) -> Ids:
        return [*self.tokens.encode(text), self.tokens.ends[0]]

    def encode_example(
        self, example: Example, seed: int, counts: Counter[str]
    ) -> Supervised | None:
        feedback, lead = self.lesson(example, seed)
        ids, cut = self.encode_input(example.prompt, example.worse, feedback)
        target = self.encode_target(example.better)
        if ids is None:
            counts["dropped_over_max_input_tokens"] += 1
        elif len(lead + target) > self.longest:
            counts["dropped_over_max_new_tokens"] += 1
        elif self.lost(example):
            counts["dropped_altered_by_tokenizer"] += 1
        else:
            counts.update(learned=1, input_cut=cut)
            weights = [1.0] * len(lead) + self._edit_weights(example.worse, target)
            return Supervised(ids, lead + target, weights)
        return None

    def prepare(self, examples: Sequence[Example]) -> None:
        # A copy loses nothing, whatever the tokenizer.
        targets = {each.better: each for each in examples if each.worse != each.better}
        losses = [lost for example in targets.values() if (lost := self.lost(example))]
        section = self.settings.corrector
        if len(losses) > section.max_lossy_share * len(targets):
            characters = Counter(character for lost in losses for character in sorted(lost))
            names = ", ".join(repr(character) for character, _ in characters.most_common(12))
            raise SelfcorrectError(
                f"corrector.model: the tokenizer of {section.model} alters {len(losses)} of "
                f"{len(targets)} target texts; it loses {names}. Choose a lossless model (kind = "
                '"causal", model = "HuggingFaceTB/SmolLM2-135M-Instruct"), or raise '
                "corrector.max_lossy_share to drop those pairs."
            )

    def learn(self, batch: Sequence[Example], rate_factor: float, seed: int) -> Step:
        counts: Counter[str] = Counter()
        encoded = [
            self.encode_example(example, derive_seed(seed, place), counts)
            for place, example in enumerate(batch)
        ]
        rows = [row for row in encoded if row]
        return Step(self.trainer.step(rows, rate_factor, seed) if rows else None, counts)

    def correct(self, requests: Sequence[Request], decoding: Decoding) -> list[Completion]:
        encoded = [self.encode_input(ask.prompt, ask.text, ask.feedback) for ask in requests]
        inputs = {place: ids for place, (ids, _) in enumerate(encoded) if ids is not None}
        starts = [self.start(ids, requests[place], decoding) for place, ids in inputs.items()]
        results = [Completion(ask.text, calls=0, input_cut=True) for ask in requests]
        outputs = decode(self.decoder(decoding), starts, decoding, self.longest)
        for place, out in zip(inputs, outputs, strict=True):
            results[place] = Completion(
                self._restored(self.read_output(out.ids, requests[place]), requests[place].text),
                tokens=(len(out.ids) + (not out.cut_off)) * decoding.calls,
                calls=decoding.calls,
                cut_off=out.cut_off,
                input_cut=encoded[place][1],
                input_tokens=len(inputs[place]),
            )
        return results

    def start(self, ids: Ids, request: Request, decoding: Decoding) -> Start:
        seen = request.seen or (request.text,) if decoding.mode == "branch" else ()
        targets = [self.encode_target(text)[: self.longest] for text in seen]
        return Start(ids, request.seed, self.encode_target(request.text), targets)

    def save(self, folder: Path) -> None:
        self.trainer.save(folder)

    def load(self, folder: Path) -> None:
        # An export is a whole model, which the constructor has already read.
        if folder.resolve() != self.folder.resolve() or (folder / WEIGHTS).exists():
            self.trainer.load_weights(folder)

    def resume(self, folder: Path) -> None:
        self.trainer.load_weights(folder)
        self.trainer.load_optimizer(folder)

    def limits(self) -> str:
        return (
            f"A draft over {self.room} tokens is returned unchanged, and a correction has at most "
            f"{self.longest} tokens."
        )

    def export(self, folder: Path) -> dict[str, object]:
        if self.settings.corrector.lora_rank:
            self.model.network = self._adapters.merge_and_unload()
            # Merging does not say that it changed them, and `Matrices` needs to know.
            torch.autograd.graph.increment_version(self.model.network.parameters())
        self.model.save(folder)
        return {"model": str(folder), "revision": None, "lora_rank": 0}

    def _restored(self, text: str, draft: str) -> str:
        """A copy is the draft itself; an edit keeps a leading space that the tokenizer drops."""
        back = self.tokens.decode(self.tokens.encode(draft))
        if text == back:
            return draft
        return f" {text}" if text and draft.startswith(" ") and not back.startswith(" ") else text

    def lost(self, example: Example) -> set[str]:
        """The characters that keep the model from ever writing the better text."""
        back = self.tokens.decode(self.tokens.encode(example.better))
        if self._restored(back, example.worse) == example.better:
            return set()
        return self.tokens.lost_characters(example.better) or {" "}

    def _add_adapters(self) -> None:
        from peft import LoraConfig, get_peft_model
        from transformers.pytorch_utils import Conv1D

        rank, network = self.settings.corrector.lora_rank, self.model.network
        torch.manual_seed(derive_seed(self.settings.loop.seed, "lora"))
        transposed = any(isinstance(module, Conv1D) for module in network.modules())
        config = LoraConfig(
            r=rank, lora_alpha=2 * rank, target_modules="all-linear", fan_in_fan_out=transposed
        )
        # peft edits the network in place, so the wrapper is needed only to merge.
        self._adapters = get_peft_model(network, config)
        network.eval()

    def _edit_weights(self, worse: str, target: Ids) -> list[float]:
        weights = [1.0] * len(target)
        copy_weight = self.settings.corrector.copy_weight
        if copy_weight < 1:
            for kind, start, _, first, last in Levenshtein.opcodes(
                self.encode_target(worse), target
            ):
                if kind == "equal":
                    # The first token after an edit is a decision, not a copy.
                    first += bool(start or first)
                    weights[first:last] = [copy_weight] * (last - first)
        return weights
