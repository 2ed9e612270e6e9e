"""Felix as a corrector. A tag is a count of insertions, plus `delete` if its piece goes."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch

from sc_core.correctors.editing.corrector import Inexpressible, Lesson
from sc_core.correctors.editing.felix.network import Filler, Network, Pointer
from sc_core.correctors.editing.felix.plans import (
    MASK,
    Plan,
    best_chain,
    link,
    link_in_order,
    link_with_few_moves,
    with_word_starts,
)
from sc_core.correctors.editing.layers import IGNORED, mean_cross_entropy, padded, within
from sc_core.correctors.editing.refining import Draft
from sc_core.correctors.editing.shared import SharedPairs
from sc_core.correctors.editing.tagging import TaggingCorrector
from sc_core.correctors.editing.text import Token, keys
from sc_core.data.records import Example
from sc_core.settings.options import FelixOptions
from sc_core.settings.sections import Settings

MOST_MASKS, RANDOM_MASKS = 20, 0.1


@dataclass(frozen=True)
class Gold:
    plan: Plan
    fillings: list[Token | None]


class Felix(TaggingCorrector[Gold]):
    def __init__(self, settings: Settings) -> None:
        self.options = FelixOptions(**settings.corrector.options)
        super().__init__(settings, self.options)
        self.infills, self.repairs_case = (
            self.options.insertion == "infilling",
            self.pieces.folds_case,
        )
        self.gap = self.options.most_inserted or (4 if self.infills else 10)
        #: The first tag that deletes.
        self.delete = 2 if self.infills else self.gap + 1

    def cap(self, length: int, context: int) -> int:
        return super().cap(length, context) + MOST_MASKS

    def gather(self, shared: SharedPairs) -> dict[str, Any]:
        return {}

    def build(self, vocabulary: dict[str, Any]) -> Network:
        encoder, options = self.new_encoder(False), self.options
        tags = self.delete + 1 if options.reorder else 2 * self.delete
        places = 2 * self.window + 2
        pointer = (
            Pointer(encoder.width, tags, places, options.order_prior) if options.reorder else None
        )
        return Network(encoder, tags, pointer, Filler(self.new_encoder(True)))

    def prepare(self, examples: Sequence[Example]) -> None:
        """A sentence encoder has no head to fill masks with. It starts at the pairs' own odds."""
        super().prepare(examples)
        if not (bias := self.network.filler.encoder.bias.detach()).any():
            lessons = self.lessons(list(dict.fromkeys(examples)), 0, Counter())
            ids = [token.id for each in lessons for token in each.labels.fillings if token]
            # The odds could be read back, so a piece counts only if a shared word has it.
            shared = {
                n
                for key in self.shared_words.counts
                for word in (key, key.title())
                for n in self.ids(word)
            }
            ids = [n for n in ids if n in shared]
            counts = torch.tensor(ids, dtype=torch.long).bincount(minlength=len(bias)) + 0.01
            bias.copy_((counts / counts.sum()).log())

    def label(self, source: list[Token], target: list[Token]) -> tuple[Gold, list[Token]]:
        old, new = (keys(side, self.pieces.folds_case) for side in (source, target))
        moving = link_with_few_moves if self.options.order_prior else link
        chain, inserted = (moving if self.options.reorder else link_in_order)(old, new)
        masks, fillings = [0] * (len(source) + 2), list[Token | None]()
        for place, numbers in inserted.items():
            added = [target[number] for number in numbers]
            if len(added) > self.gap:
                raise Inexpressible("long_insertion")
            if not self.pieces.can_write(added):
                raise Inexpressible("unknown_piece", "".join(token.text for token in added))
            masks[place] = self.gap if self.infills else len(added)
            fillings += [self.pieces.written(token.id) for token in added]
            fillings += [None] * (masks[place] - len(added))
        plan = Plan(chain, masks)
        if not self._fits(plan):
            raise Inexpressible("too_many_masks")
        return Gold(plan, fillings), plan.apply(source, fillings)

    def loss(self, lessons: Sequence[Lesson[Gold]], rng: random.Random) -> torch.Tensor:
        """The two networks share no weight, so the sum trains each on its own loss."""
        plans = [lesson.labels.plan for lesson in lessons]
        rows = [self._tags(plan) for plan in plans]
        tags = padded(rows, IGNORED, self.device)
        states = self._states([n.source for n in lessons], [n.context for n in lessons])
        each = torch.nn.functional.cross_entropy(
            self.network.head(states).float().transpose(1, 2), tags, reduction="none"
        )
        # Inverse frequencies, so that every kind of tag in a sentence weighs the same in all.
        alike = (tags[:, None] == tags[:, :, None]).sum(-1) if self.options.balance_tags else 1
        weights = (tags != IGNORED) / alike
        loss: torch.Tensor = ((each * weights).sum(1) / weights.sum(1)).mean()
        loss = loss + self.network.detector.loss(states, tags) + self._filling_loss(lessons, rng)
        if self.network.pointer:
            successors = padded([plan.successors() for plan in plans], IGNORED, self.device)
            loss = loss + mean_cross_entropy(self._pointers(states, rows), successors)
        return loss

    def edit(self, drafts: Sequence[Draft], sources: Sequence[list[Token]]) -> list[list[Token]]:
        plans = self._plans(drafts, sources)
        gapped = [n for n, plan in enumerate(plans) if any(plan.masks)]
        fillings: dict[int, list[Token | None]] = {}
        if gapped:
            rows = [self._filler_input(plans[n], sources[n], drafts[n].context) for n in gapped]
            wanted = [
                [p for p, piece in enumerate(row) if piece == self.vocabulary.mask] for row in rows
            ]
            logits = self.network.filler(rows, wanted)
            logits[:, self.pieces.unwritable] = -torch.inf
            logits[:, len(self.pieces) : -1 if self.infills else None] = -torch.inf
            for n, row_logits in zip(
                gapped, logits.split([len(masks) for masks in wanted]), strict=True
            ):
                chosen = drafts[n].chooser.pick(row_logits)
                fillings[n] = [
                    self.pieces.written(p) if p < len(self.pieces) else None for p in chosen
                ]
        return [plan.apply(sources[n], fillings.get(n, [])) for n, plan in enumerate(plans)]

    def _plans(self, drafts: Sequence[Draft], sources: Sequence[list[Token]]) -> list[Plan]:
        states = self._states(sources, [draft.context for draft in drafts])
        rows, fine = [], []
        for draft, source, row_states in zip(drafts, sources, states, strict=True):
            fine.append(
                draft.chooser.sees_no_error(self.network.detector(row_states[: len(source) + 1]))
            )
            logits = self.network.head(row_states[: len(source) + 1])
            logits[0, self.delete :] = -torch.inf
            rows.append([*draft.chooser.choose(logits), 0])
        pointers = (
            self._pointers(states, rows).log_softmax(-1).cpu().numpy()
            if self.network.pointer
            else None
        )
        plans = []
        for number, tags in enumerate(rows):
            wished = [tag % self.delete * (self.gap if self.infills else 1) for tag in tags]
            masks = [
                n if total <= MOST_MASKS else 0
                for n, total in zip(wished, accumulate(wished), strict=True)
            ]
            kept = [place for place, tag in enumerate(tags) if tag < self.delete]
            kept = with_word_starts(kept, masks, sources[number])
            beams = self.options.beams
            chain = kept if pointers is None else best_chain(pointers[number], kept, beams)
            usable = chain and not fine[number] and self._fits(Plan(chain, masks))
            plans.append(
                Plan(chain, masks)
                if chain and usable
                else Plan(list(range(len(tags))), [0] * len(tags))
            )
        return plans

    def _fits(self, plan: Plan) -> bool:
        return sum(plan.masks) <= MOST_MASKS and len(plan.layout()) + 3 <= self.vocabulary.positions

    def _tags(self, plan: Plan) -> list[int]:
        kept = set(plan.chain)
        counts = [min(count, 1) if self.infills else count for count in plan.masks]
        return [count + self.delete * (place not in kept) for place, count in enumerate(counts)]

    def _states(
        self, sources: Sequence[list[Token]], contexts: Sequence[list[int]]
    ) -> torch.Tensor:
        both = zip(sources, contexts, strict=True)
        rows = [self.vocabulary.framed([t.id for t in source], context) for source, context in both]
        states: torch.Tensor = self.network.encoder.read(rows)[:, : max(map(len, sources)) + 2]
        return states

    def _pointers(self, states: torch.Tensor, rows: list[list[int]]) -> torch.Tensor:
        tags, real = padded(rows, 0, self.device), within([len(row) for row in rows], self.device)
        scores: torch.Tensor = self.network.pointer(states, tags, real, real & (tags < self.delete))
        return scores

    def _filler_input(self, plan: Plan, source: list[Token], context: list[int]) -> list[int]:
        ids = [
            source[n - 1].id if n > 0 else self.vocabulary.mask if n == MASK else n
            for n in plan.layout()
        ]
        spare = self.vocabulary.positions - len(ids) - 3
        return self.vocabulary.framed(ids, context[max(0, len(context) - spare) :])

    def _filling_loss(self, lessons: Sequence[Lesson[Gold]], rng: random.Random) -> torch.Tensor:
        rows, wanted, labels, mask = [], [], [], self.vocabulary.mask
        padding = self.network.filler.encoder.words.num_embeddings
        for lesson in lessons:
            plan, fillings = lesson.labels.plan, lesson.labels.fillings
            row = self._filler_input(plan, lesson.source, lesson.context)
            places = [place for place, piece in enumerate(row) if piece == mask]
            labels += [token.id if token else padding for token in fillings]
            if not fillings:
                kept = [place for place, n in enumerate(plan.layout(), 1) if n in plan.chain]
                places = sorted(
                    rng.sample(kept, min(len(kept), max(1, round(RANDOM_MASKS * len(kept)))))
                )
                labels += [row[place] for place in places]
                row = [mask if place in places else piece for place, piece in enumerate(row)]
            rows.append(row)
            wanted.append(places)
        return mean_cross_entropy(
            self.network.filler(rows, wanted),
            torch.tensor(labels, dtype=torch.long, device=self.device),
        )
