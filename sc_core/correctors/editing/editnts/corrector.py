"""EditNTS as a corrector."""

import logging
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from sc_core.correctors.editing.choosing import Chooser
from sc_core.correctors.editing.corrector import EditCorrector, Inexpressible, Lesson
from sc_core.correctors.editing.editnts.features import build_tagger, read_glove
from sc_core.correctors.editing.editnts.network import Encoded, Network, at_places
from sc_core.correctors.editing.editnts.programs import (
    DELETE,
    END,
    FIRST_WORD,
    KEEP,
    PAD,
    START,
    STOP,
    UNKNOWN,
    interpret,
    write_program,
)
from sc_core.correctors.editing.layers import padded
from sc_core.correctors.editing.refining import Draft
from sc_core.correctors.editing.shared import SharedPairs
from sc_core.correctors.editing.text import Token, keys, words
from sc_core.correctors.editing.windows import paired_windows
from sc_core.data.records import Example
from sc_core.settings.options import EditNtsOptions
from sc_core.settings.sections import Settings

MOST_STEPS = 100
log = logging.getLogger("selfcorrect")


class EditNts(EditCorrector[list[int]]):
    repairs_case = True
    weight_decay = 1e-6

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.options = options = EditNtsOptions(**settings.corrector.options)
        # A program must be able to reach a window's last word, with room to add some.
        self.window = min(options.window, 3 * MOST_STEPS // 4)
        self.context_room, self.numbers = settings.corrector.max_input_tokens, dict[str, int]()
        name = options.part_of_speech
        self.tagger = build_tagger(name, settings.folder) if name else None

    def split(self, text: str) -> list[Token]:
        return [w._replace(id=self.numbers.get(w.text.lower(), UNKNOWN)) for w in words(text)]

    def ids(self, text: str) -> list[int]:
        return [token.id for token in self.split(text)]

    def size(self, word: str) -> int:
        return 1

    def cap(self, length: int, context: int) -> int:
        return super().cap(max(length, context), context)

    def gather(self, shared: SharedPairs) -> dict[str, Any]:
        pairs = [pair for _, pair in shared.pairs]
        counts = Counter(word.text.lower() for text in shared.texts() for word in words(text))
        drafts = ([word.text for word in words(pair.worse)] for pair in pairs)
        windows = (
            w for e in pairs for w in paired_windows(e.worse, e.better, self.size, self.window)
        )
        actions = Counter(
            min(a, UNKNOWN) for both in windows for a in write_program(*map(self.split, both))
        )
        return {
            "words": [word for word, _ in counts.most_common(self.options.words)],
            "tags": sorted({tag for draft in drafts for tag in self.tagger(draft)})
            if self.tagger
            else [],
            "actions": [actions[action] for action in (KEEP, DELETE, STOP, UNKNOWN)],
        }

    def build(self, vocabulary: dict[str, Any]) -> Network:
        self.known = vocabulary["words"]
        self.numbers = {word: number for number, word in enumerate(self.known, FIRST_WORD)}
        self.tags = {tag: number for number, tag in enumerate(vocabulary["tags"], 1)}
        counts = torch.tensor(vocabulary["actions"], device=self.device).clamp(min=1)
        #: For KEEP, DELETE, STOP and adding.
        self.weights = (
            counts.sum() / (4 * counts) if self.options.class_weights else torch.ones_like(counts)
        )
        return Network(
            FIRST_WORD + len(self.known), len(self.tags) + bool(self.tagger), self.options
        )

    def prepare(self, examples: Sequence[Example]) -> None:
        super().prepare(examples)
        if name := self.options.glove:
            vectors = read_glove(self.settings.path(name), self.numbers, self.options.word_width)
            for number, vector in vectors.items():
                self.network.words.weight.data[number] = torch.tensor(vector)
            log.info("%s has vectors for %d of %d words.", name, len(vectors), len(self.known))

    def label(self, source: list[Token], target: list[Token]) -> tuple[list[int], list[Token]]:
        if keys(source, True) == keys(target, True) and not self.options.learn_identical:
            raise Inexpressible("identical")
        if len(program := write_program(source, target)) > MOST_STEPS:
            raise Inexpressible("long_program")
        return program, interpret(source, program, self.known)

    def loss(self, lessons: Sequence[Lesson[list[int]]], rng: random.Random) -> torch.Tensor:
        network = self.network
        encoded, ids = self._encode([n.source for n in lessons], [n.context for n in lessons])
        programs = padded([[START, *lesson.labels] for lesson in lessons], PAD, self.device)
        past, wanted = programs[:, :-1], programs[:, 1:]
        pointers = ((past == KEEP) | (past == DELETE)).cumsum(1)
        emitted = torch.where(past == KEEP, ids.gather(1, (pointers - 1).clamp(min=0)), past)
        writes = past != DELETE
        # The interpreter is idle on DELETE, so it reads the written words without those steps.
        order = (~writes).long().argsort(dim=1, stable=True)
        written = network.interpreter(network.embed(emitted.gather(1, order)), encoded.final)[0]
        actions = network.programmer(network.embed(past), encoded.final)[0]
        logits = network(encoded, actions, pointers, at_places(written, writes.cumsum(1) - 1))
        each = torch.nn.functional.cross_entropy(
            logits.float().flatten(0, 1), wanted.flatten(), reduction="none"
        )
        counted = (wanted != PAD) & (wanted != UNKNOWN)
        weighted = each.view_as(wanted) * self.weights[wanted.clamp(max=UNKNOWN)] * counted
        return (weighted.sum(1) / counted.sum(1)).mean()

    def edit(self, drafts: Sequence[Draft], sources: Sequence[list[Token]]) -> list[list[Token]]:
        network, (encoded, ids) = self.network, self._encode(sources, [d.context for d in drafts])
        # No single edit can be forced on a program, so branching samples one.
        choosers = [
            replace(c, decoding=replace(c.decoding, mode="sample"), forced=0) if c.forced else c
            for c in (draft.chooser for draft in drafts)
        ]
        ends = torch.tensor([len(source) for source in sources], device=self.device)[:, None]
        past = torch.full_like(ends, START)
        pointers, programmer, interpreter = torch.zeros_like(ends), encoded.final, encoded.final
        programs: list[list[int]] = [[START] for _ in drafts]
        for _ in range(MOST_STEPS):
            emitted = torch.where(past == KEEP, ids.gather(1, (pointers - 1).clamp(min=0)), past)
            actions, programmer = network.programmer(network.embed(past), programmer)
            moved, idle = (
                network.interpreter(network.embed(emitted), interpreter)[1],
                (past == DELETE)[None],
            )
            interpreter = (
                torch.where(idle, interpreter[0], moved[0]),
                torch.where(idle, interpreter[1], moved[1]),
            )
            logits = network(encoded, actions, pointers, interpreter[0].transpose(0, 1))[:, 0]
            logits[:, UNKNOWN:FIRST_WORD] = -torch.inf
            for row, over in enumerate((pointers >= ends)[:, 0].tolist()):
                if programs[row][-1] != STOP:
                    programs[row].append(_next_action(logits[row], over, choosers[row]))
            if all(program[-1] == STOP for program in programs):
                break
            past = torch.tensor([program[-1:] for program in programs], device=self.device)
            pointers = pointers + (past <= DELETE)
        return [
            interpret(s, program, self.known) for s, program in zip(sources, programs, strict=True)
        ]

    def _encode(
        self, sources: Sequence[list[Token]], contexts: Sequence[list[int]]
    ) -> tuple[Encoded, torch.Tensor]:
        rows, tags = [], []
        for source, context in zip(sources, contexts, strict=True):
            rows.append([*(token.id for token in source), END, *context])
            word_tags = self.tagger([token.text for token in source]) if self.tagger else []
            tags.append(
                [self.tags.get(tag, 0) for tag in word_tags]
                + [0] * (len(rows[-1]) - len(word_tags))
            )
        ids = padded(rows, PAD, self.device)
        return self.network.encode(ids, padded(tags, 0, self.device), list(map(len, rows))), ids


def _next_action(logits: torch.Tensor, past_the_end: bool, chooser: Chooser) -> int:
    """Past the last word only adding and STOP remain, and STOP is then what changes nothing."""
    if past_the_end:
        logits[KEEP] = logits[STOP].clone()
        logits[DELETE : STOP + 1] = -torch.inf
    (action,) = chooser.choose(logits[None])
    return STOP if past_the_end and action == KEEP else action
