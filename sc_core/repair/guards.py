"""Guards against a repair that passes the value and loses the meaning."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from sc_core.problems.base import Problem
from sc_core.repair.facts import alters_values, closes_cut_off_json, repeats_a_key
from sc_core.repair.fluency import REWRITE_REACH, Reader, Window, has_fluency_model, windows
from sc_core.repair.replies import passes_by_remark
from sc_core.settings.sections import Settings
from sc_core.text.edits import changed_part, differences
from sc_core.text.feedback import faults, subjects_of
from sc_core.text.tokens import SENTENCE_ENDS, Text, is_word, split

BRACKETS = (("(", ")"), ("[", "]"), ("{", "}"))
#: About what a word costs the fluency model, in nats, so that dropping one earns a rewrite nothing.
LOST_WORD_COST = 4.0
#: A nat of the gap that a cut leaves counts as so much surprise.
GAP_WEIGHT = 1.6


class Assessment(NamedTuple):
    #: A key of `reasons.REASONS`, or None if no guard objects.
    objection: str | None
    #: In nats. Unlike a surprise it allows nothing for length, or padding would pay.
    cost: float = 0.0

    @property
    def rank(self) -> tuple[bool, float]:
        """The lowest is the best."""
        return self.objection is not None, self.cost


def assess(
    problem: Problem, prompt: str, draft: str, feedback: str | None, texts: Sequence[str]
) -> list[Assessment]:
    """What all guards make of rewrites of one draft."""
    settings = problem.settings
    found = {text: Assessment(objection(settings, prompt, draft, feedback, text)) for text in texts}
    if has_fluency_model(settings):
        # A continuation reads well only if it goes on from its prompt.
        lead = prompt if problem.continues_prompt else ""
        edited = {
            text: windows(lead + draft, lead + text, REWRITE_REACH)
            for text, assessment in found.items()
            if not assessment.objection
        }
        found |= _assess_fluency(Reader(settings, draft), edited, feedback)
    return [found[text] for text in texts]


def _assess_fluency(
    reader: Reader, edited: dict[str, list[Window]], feedback: str | None
) -> dict[str, Assessment]:
    """`edited` has the windows around each text's edits."""
    every_window = list(chain.from_iterable(edited.values()))
    cuts = chain.from_iterable(window.cuts for window in every_window)
    reader.read([*every_window, *cuts])

    def reads_badly(window: Window) -> bool:
        surprise = max(reader.surprise(window, feedback), GAP_WEIGHT * reader.gap(window))
        return surprise > reader.settings.inference.max_surprise

    found = {}
    for text, own in edited.items():
        cost = sum(reader.rises[window].loss + LOST_WORD_COST * window.lost_words for window in own)
        found[text] = Assessment("garbles" if any(map(reads_badly, own)) else None, cost)
    return found


def objection(
    settings: Settings, prompt: str, draft: str, feedback: str | None, text: str
) -> str | None:
    """A key of `REASONS`, by the rules that need no model. `foreign_facts` is asked apart."""
    if reason := damage(settings, prompt, draft, feedback, text):
        return reason
    if repeats_a_key(draft, text) or _runs_sentences_together(draft, feedback, text):
        return "garbles"
    if closes_cut_off_json(draft, text):
        return "cut_off"
    if alters_values(prompt, draft, feedback, text):
        return "alters"
    return "remarks" if passes_by_remark(draft, feedback, text) else None


def damage(
    settings: Settings, prompt: str, draft: str, feedback: str | None, text: str
) -> str | None:
    """Whether it drops, adds or garbles too much, as a key of `reasons.REASONS`."""
    limits = settings.inference
    whole = split(draft)
    old, new = changed_part(whole, text)
    told = split(feedback or "")
    # A longer draft may change by more words, but by a smaller share of them.
    scale = math.sqrt(max(len(whole.words), 1))

    dropped = [word for word in _words_only_in(old, new) if word not in told.places]
    if len(dropped) > limits.max_dropped * scale and not _cuts_chatter(whole, feedback, text):
        return "drops"
    if whole.words and len(old.words) == len(whole.words) and not new.words:
        return "drops"

    asked = split(prompt)
    added = [word for word in _words_only_in(new, old) if word not in told.places]
    invented = [word for word in added if word not in asked.places]
    if len(invented) > limits.max_added * scale:
        return "adds"

    # The feedback may dictate a passage that has flaws of its own.
    dictated_flaws = _unclosed(told) + _stutters(told)
    return "garbles" if _new_flaws(whole, old, new) > dictated_flaws else None


def _words_only_in(text: Text, other: Text) -> list[str]:
    """Each word as many times as the one text has it more often than the other."""
    return list((Counter(text.words) - Counter(other.words)).elements())


def _cuts_chatter(draft: Text, feedback: str | None, text: str) -> bool:
    """Whether the draft merely ends at a mark that the feedback quotes, such as a code fence."""
    kept = split(text).tokens
    mark = draft.key(len(kept))
    is_quoted_mark = mark in subjects_of(faults(feedback)) and not is_word(mark)
    return is_quoted_mark and draft.tokens[: len(kept)] == kept


def _runs_sentences_together(draft: str, feedback: str | None, text: str) -> bool:
    """Whether a sentence loses its end, and the next follows as it was. That lowers any count."""
    old, new = changed_part(split(draft), text)
    # The feedback may ask for the mark itself to go.
    marks = SENTENCE_ENDS - set(subjects_of(faults(feedback)))
    if sum(key in marks for key in new.keys) >= sum(key in marks for key in old.keys):
        return False
    starts = old.sentence_starts[:-1]
    for edit in differences(old, new):
        loses_the_end = not edit.new and not marks.isdisjoint(old.keys[edit.start : edit.end])
        if not (loses_the_end and edit.end in starts and edit.start not in starts):
            continue
        if is_word(old.key(edit.start - 1)) and old.tokens[edit.end][0].isupper():
            return True
    return False


def _new_flaws(draft: Text, old: Text, new: Text) -> int:
    """By how many unclosed brackets and stutters the draft gets worse, if `old` becomes `new`."""
    flaws = _stutters(new) - _stutters(old)
    for brackets in BRACKETS:
        before = _left_open(draft, brackets)
        after = before - _left_open(old, brackets) + _left_open(new, brackets)
        flaws += abs(after) - abs(before)
    return flaws


def _left_open(text: Text, brackets: tuple[str, str]) -> int:
    """It is negative if more close than open."""
    opening, closing = brackets
    return len(text.places.get(opening, ())) - len(text.places.get(closing, ()))


def _unclosed(text: Text) -> int:
    return sum(abs(_left_open(text, brackets)) for brackets in BRACKETS)


def _stutters(text: Text) -> int:
    return len([pair for pair in pairwise(text.keys) if _is_stutter(*pair)])


def _is_stutter(first: str, second: str) -> bool:
    """As in `the the` or `, .`."""
    if first in (",", ";"):
        return second in (",", ";", ".")
    # Scripts with a token for each character double characters in ordinary words.
    is_one_character_of_a_script = len(first) == 1 and not first.isascii()
    return first == second and is_word(first) and not is_one_character_of_a_script
