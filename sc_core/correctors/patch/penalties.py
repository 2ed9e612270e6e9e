"""What is taken off an edit's log-probability for the meaning that it loses, in nats.

Corrupted drafts teach that an odd word is to be replaced. In a real draft it is mostly there for a
reason, so the network's probabilities are lowered for edits that lose one.
"""

from collections import Counter
from collections.abc import Sequence

import Levenshtein
import regex

from sc_core.correctors.patch.reading import Reading
from sc_core.text.edits import Edit
from sc_core.text.tokens import SHORTEST_STEMMED_WORD, Text, split, stems_of

#: For the last mention of a word that the question has. At most so many such words count.
LOST_QUESTION_WORD = 3.0
MOST_LOST_WORDS = 2
#: For a word that gives way to one with nothing in common.
UNRELATED_WORD = 3.0
#: For a number of the question that is lost.
LOST_NUMBER = 4.0
#: Enough to bring a certain edit under the default `inference.min_confidence`.
RULED_OUT = 8.0
#: Two words stand for one another from this similarity of their vectors, or if this share of the
#: logs answers the one with the other.
RELATED = 0.4
#: Any two words of one field are about so similar.
SAME_FIELD = 0.25
#: Two words are spellings of one from this similarity of their letters.
RESPELLED = 0.7
#: A form is unusual if a smaller share of the passing drafts have it.
UNUSUAL = 0.1
#: A word that stands twice counts within so many tokens of an edit.
NEARBY = 16
_SELF_COMPARISON = regex.compile(r"(?<![\w.])(\p{L}[\w.]*+) ?==? ?\1(?![\w.(]| ?[-+*/])", regex.I)


def meaning_penalty(reading: Reading, edits: Sequence[Edit]) -> float:
    """`edits` are one edit at each place of its scope."""
    edit = edits[0]
    if edit.start == edit.end:
        return 0.0
    old = split(reading.text.slice(edit.start, edit.end))
    new = split(edit.new)
    if old.keys == reading.second_subject.keys and new.keys == reading.subject.keys:
        return 0.0  # The feedback asks for this very swap.
    counterparts = reading.counterparts(old.words)
    # How surely the logs write one of the new words for the old ones.
    support = max((counterparts.get(word, 0.0) for word in new.words), default=0.0)
    # The stems of which the text keeps no mention.
    lost_stems = [
        stem
        for stem, count in (old.stems - new.stems).items()
        if count * len(edits) >= reading.text.stems[stem]
    ]
    penalty = _lost_number(reading, old, new)
    penalty += _lost_question_words(reading, lost_stems, support)
    if new.words and (lost_stems or _loses_a_short_word(old, new)):
        penalty += _unrelated_words(reading, old, new, support)
    return penalty + _unrelated_subject(reading, old, new, support)


def _lost_number(reading: Reading, old: Text, new: Text) -> float:
    """Dropping `WHERE length < 580` passes too. The feedback may ask for a number to go."""
    for word in old.words:
        is_lost_number = word.isdigit() and word not in new.places
        is_needed = word in reading.question.places and word not in reading.feedback.places
        if is_lost_number and is_needed:
            return LOST_NUMBER
    return 0.0


def _lost_question_words(reading: Reading, lost_stems: list[str], support: float) -> float:
    asked = [stem for stem in lost_stems if stem in reading.question.stems]
    doubt = max(1 - support / RELATED, 0)
    return LOST_QUESTION_WORD * min(len(asked), MOST_LOST_WORDS) * doubt


def _loses_a_short_word(old: Text, new: Text) -> bool:
    """Short words have no stem. A single letter is mostly an alias, and means nothing."""
    lost = [word for word in old.words if word.isalpha() and word not in new.places]
    return any(1 < len(word) < SHORTEST_STEMMED_WORD for word in lost)


def _unrelated_words(reading: Reading, old: Text, new: Text, support: float) -> float:
    old_vector = reading.phrase_vector(old)
    similarity = old_vector @ reading.direction(new.keys)
    if any(subject.stems & new.stems for subject in reading.subjects):
        # The words around a subject would blur its vector.
        similarity = max(similarity, *(reading.subject_vectors @ old_vector))
    return UNRELATED_WORD * min(1 - max(float(similarity), support), 1)


def _unrelated_subject(reading: Reading, old: Text, new: Text, support: float) -> float:
    """A word that both the question and the feedback name may give way only to its like."""
    added = [word for word in new.words if word not in old.places]
    if not (added and reading.subject.words):
        return 0.0
    named = reading.subject.words[-1]
    is_replaced = named in old.places and named not in new.places
    if not (is_replaced and stems_of(named) and reading.question.has(named) == 1):
        return 0.0
    keeps_its_stem = bool(split(named).stems & new.stems)
    is_dictated = any(word in reading.feedback.places for word in added)
    is_respelled = any(Levenshtein.ratio(named, word) >= RESPELLED for word in added)
    if keeps_its_stem or is_dictated or is_respelled:
        return 0.0
    similarity = float((reading.word_vectors(added) @ reading.direction([named])).max())
    # 0 for a related word, and 1 for one that is no closer than any other of the field.
    distance = (RELATED - max(similarity, support)) / (RELATED - SAME_FIELD)
    return RULED_OUT * min(max(distance, 0), 1)


def repetition_penalty(reading: Reading, edits: Sequence[Edit]) -> float:
    """For leaving a word of the prompt twice near the edit, where passing drafts seldom do that.

    A failing draft is often wrong in a second way that the checker cannot see, and a form that the
    logs hardly have is a sign of it. An edit that the feedback dictates needs no other ground.
    """
    if reading.view.patterns.repeating >= UNUSUAL:
        return 0.0
    text = reading.text
    first = edits[0]
    written = split(first.new).words
    if any(word in reading.feedback.places and word not in text.places for word in written):
        return 0.0
    start = max(first.start - NEARBY, 0)
    end = first.end + NEARBY
    nearby = Counter(text.keys[start:end])
    for edit in edits:
        if edit.end <= end:
            nearby.subtract(text.keys[edit.start : edit.end])
            nearby.update(written)
    repeated = [key for key, count in nearby.items() if count > 1 and key[0].isalpha()]
    return RULED_OUT if any(key in reading.prompt.places for key in repeated) else 0.0


def self_comparison_penalty(old: str, new: str) -> float:
    """`a.id = a.id` is always true, so it passes any checker and asks for nothing."""
    if "=" in new and len(_SELF_COMPARISON.findall(new)) > len(_SELF_COMPARISON.findall(old)):
        return RULED_OUT
    return 0.0


def without_needless_brackets(text: Text, edit: Edit) -> Edit:
    """`(unit_price)` in the place of `price` stands for the new word alone.

    The logs may well have that word only in brackets, as the model gets it wrong elsewhere.
    """
    match split(edit.new).tokens:
        case ("(", word, ")") if edit.end - edit.start == 1:
            if word.lower() != text.keys[edit.start]:
                return edit._replace(new=word)
    return edit
