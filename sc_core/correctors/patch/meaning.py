"""What an edit costs in meaning, in nats.

Spoiled drafts teach that an odd word is to be replaced. In a real draft it is mostly there for a
reason, so the network's probabilities are lowered for edits that lose one.
"""

from collections import Counter
from collections.abc import Sequence

import Levenshtein
import regex

from sc_core.correctors.patch.reading import Reading
from sc_core.text.edits import Edit
from sc_core.text.tokens import Text, split, stems_of

#: For the last mention of a word that the question has, and for a word that gives way to one
#: with nothing in common.
ASKED, UNRELATED = 3.0, 3.0
#: For a number of the question that is lost.
LOST_NUMBER = 4.0
#: Enough to bring a certain edit under the default `inference.min_confidence`.
RULED_OUT = 8.0
#: Two words stand for one another from this likeness of their vectors, from this share of the logs'
#: answers, or from the second likeness in spelling.
RELATED, RESPELLED = 0.4, 0.7
#: Any two words of one field are about so alike.
STRANGER = 0.25
#: A form is unusual if a smaller share of the passing drafts have it.
UNUSUAL = 0.1
#: A word that stands twice counts within so many tokens of an edit.
NEARBY = 16
_SELF_COMPARISON = regex.compile(r"(?<![\w.])(\p{L}[\w.]*+) ?==? ?\1(?![\w.(]| ?[-+*/])", regex.I)


def meaning_cost(reading: Reading, edits: Sequence[Edit]) -> float:
    text, (start, end, new) = reading.text, edits[0]
    if start == end:
        return 0.0
    before, after = split(text.slice(start, end)), split(new)
    wanted, unwanted = reading.subjects
    if before.keys == unwanted.keys and after.keys == wanted.keys:
        return 0.0  # The feedback asks for this very swap.
    cost = _lost_values(reading, before, after)
    counterparts = reading.counterparts(before.words)
    usual = max((counterparts.get(word, 0.0) for word in after.words), default=0.0)
    gone = Counter({stem: n * len(edits) for stem, n in (before.stems - after.stems).items()})
    lost = [stem for stem, n in gone.items() if n >= text.stems[stem]]
    asked = min(sum(stem in reading.question.stems for stem in lost), 2)
    cost += ASKED * asked * max(1 - usual / RELATED, 0)
    # Short words have no stem.
    short = any(w.isalpha() and 1 < len(w) < 4 and w not in after.places for w in before.words)
    if (lost or short) and after.words:
        likeness = reading.vector(before) @ reading.sum_of(after.keys)
        if any(subject.stems & after.stems for subject in reading.subjects):
            likeness = max(likeness, *(reading.subject_vectors @ reading.vector(before)))
        cost += UNRELATED * min(1 - max(float(likeness), usual), 1)
    return cost + _stranger_for_subject(reading, before, after, usual)


def repetition_cost(reading: Reading, edits: Sequence[Edit]) -> float:
    """For leaving a word of the prompt twice near the edit, where passing drafts seldom do that.

    A failing draft is often wrong in a second way that the checker cannot see, and a form that the
    logs hardly have is a sign of it. An edit that the feedback dictates needs no other ground.
    """
    text, first = reading.text, edits[0]
    if reading.view.patterns.repeating >= UNUSUAL:
        return 0.0
    written = split(first.new).words
    if any(word in reading.said.places and word not in text.places for word in written):
        return 0.0
    start, end = max(first.start - NEARBY, 0), first.end + NEARBY
    nearby = Counter(text.keys[start:end])
    for edit in edits:
        if edit.end <= end:
            nearby.subtract(text.keys[edit.start : edit.end])
            nearby.update(written)
    repeated = (key for key, count in nearby.items() if count > 1 and key[0].isalpha())
    return RULED_OUT * any(key in reading.prompt.places for key in repeated)


def self_comparison_cost(old: str, new: str) -> float:
    """`a.id = a.id` is always true, so it passes any checker and asks for nothing."""
    is_new = "=" in new and len(_SELF_COMPARISON.findall(new)) > len(_SELF_COMPARISON.findall(old))
    return RULED_OUT * is_new


def _stranger_for_subject(reading: Reading, before: Text, after: Text, usual: float) -> float:
    """A word that both the question and the feedback name may give way only to its like."""
    named = reading.subjects[0].words[-1:]
    new_words = [word for word in after.words if word not in before.places]
    if not (named and new_words and named[0] in before.places and named[0] not in after.places):
        return 0.0
    word = named[0]
    if not stems_of(word) or reading.question.has(word) < 1:
        return 0.0
    if split(word).stems & after.stems or any(new in reading.said.places for new in new_words):
        return 0.0
    meaning = float((reading.word_vectors(new_words) @ reading.sum_of([word])).max())
    is_respelled = any(Levenshtein.ratio(word, new) >= RESPELLED for new in new_words)
    strangeness = (RELATED - max(meaning, usual)) / (RELATED - STRANGER)
    return 0.0 if is_respelled else RULED_OUT * min(max(strangeness, 0), 1)


def _lost_values(reading: Reading, before: Text, after: Text) -> float:
    """Dropping `WHERE length < 580` passes too. The feedback may ask for a number to go."""
    gone = [word for word in before.words if word not in after.places]
    return LOST_NUMBER * any(
        word.isdigit() and word in reading.question.places and word not in reading.said.places
        for word in gone
    )


def without_needless_brackets(text: Text, edit: Edit) -> Edit:
    """`(unit_price)` in the place of `price` stands for the new word alone.

    The logs may well have that word only in brackets, as the model gets it wrong elsewhere.
    """
    new = split(edit.new)
    is_wrapped = len(new) == 3 and new.keys[::2] == ("(", ")")
    if is_wrapped and edit.end - edit.start == 1 and text.keys[edit.start] != new.keys[1]:
        return edit._replace(new=new.tokens[1])
    return edit
