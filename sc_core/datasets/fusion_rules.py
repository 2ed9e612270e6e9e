"""Fusion pairs made by rule, as DiscoFuse's were: a sentence is cut where two clauses meet.

The sentences are English and tokenized, as WikiSplit's are. There is no parser: a verb is a word
that often follows a pronoun at the start of the given sentences.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

PRONOUNS = ("he", "she", "it", "they")
#: Words that are likely to begin a clause's own subject.
SUBJECTS = (*PRONOUNS, "the", "this", "these", "there", "his", "her", "its", "their")
#: After one of these, the first clause could not stand alone.
SUBORDINATORS = (
    *("after", "although", "as", "because", "before", "if", "once", "since", "though"),
    *("when", "whereas", "while"),
)
#: What joins two clauses, longest first, and what then opens the second sentence.
JOINTS = {
    ", and": "",
    ", but": "however ,",
    ", which": "",
    ", who": "",
    "and": "",
    "but": "however ,",
    ";": "",
    ",": "",
}
#: Fewer words than this are more often an item of a list than a clause.
SHORTEST_CLAUSE = 5
#: A word is taken for a verb once it has followed a pronoun so often, and in such a share of uses.
VERB_COUNT, VERB_SHARE = 2, 0.05
#: These follow a pronoun as often, as do the adverbs in -ly.
ADVERBS = ("also", "first", "later", "never", "now", "often", "soon", "still", "then")
#: The verb of a clause comes within so many words of its start.
SUBJECT_WORDS = 4
#: The longest edit, in words taken out and put in, that still counts as only joining.
MOST_DELETED, MOST_INSERTED = 7, 3


def split_by_rule(sentences: Sequence[str]) -> Iterator[tuple[str, str]]:
    """For each sentence that a rule can cut: its two halves as one text, and the sentence."""
    tokenized = [sentence.split() for sentence in sentences]
    verbs = _verbs(tokenized)
    for sentence, words in zip(sentences, tokenized, strict=True):
        if halves := _cut(words, verbs):
            yield halves, sentence


def only_joins(draft: str, fused: str) -> bool:
    """Whether the two differ in one short stretch, at a full stop of the draft."""
    old, new = draft.lower().split(), fused.lower().split()
    for end in (0, -1):
        while old and new and old[end] == new[end]:
            del old[end], new[end]
    return "." in old and len(old) <= MOST_DELETED and len(new) <= MOST_INSERTED


def _verbs(sentences: Sequence[list[str]]) -> set[str]:
    uses = Counter(word for words in sentences for word in words)
    after_pronoun = Counter(
        words[1] for words in sentences if len(words) > 1 and words[0].lower() in PRONOUNS
    )
    return {
        word
        for word, count in after_pronoun.items()
        if count >= max(VERB_COUNT, VERB_SHARE * uses[word])
        if word.isalpha() and word.islower() and not word.endswith("ly") and word not in ADVERBS
    }


def _cut(words: list[str], verbs: set[str]) -> str | None:
    if not words or words[0].lower() in SUBORDINATORS:
        return None
    for place in range(SHORTEST_CLAUSE, len(words) - SHORTEST_CLAUSE):
        first = words[:place]
        if first[-1] == "," or verbs.isdisjoint(first) or first.count("(") != first.count(")"):
            continue
        rest = " ".join(words[place:])
        joint = next((joint for joint in JOINTS if rest.startswith(f"{joint} ")), None)
        if joint is None:
            continue
        if clause := _with_subject(first, joint, rest.removeprefix(joint).split(), verbs):
            second = " ".join([*JOINTS[joint].split(), *clause])
            return f"{' '.join(first)} . {second[0].upper()}{second[1:]}"
    return None


def _with_subject(first: list[str], joint: str, second: list[str], verbs: set[str]) -> list[str]:
    """The second clause as it would stand alone. Empty if it is no clause."""
    if joint in (", which", ", who"):
        pronoun = "it" if joint == ", which" else _person(second)
        # A further comma may well end the relative clause, and the first clause goes on.
        stands_alone = second[0] in verbs and "," not in second
        return [pronoun, *second] if pronoun and stands_alone else []
    if second[0] in verbs and joint not in (",", ";"):
        pronoun = _subject(first)
        return [pronoun, *second] if pronoun else []
    # After a bare comma or `and`, a noun phrase is more often an item of a list.
    subjects = PRONOUNS if joint in (",", "and") else SUBJECTS
    has_verb = not verbs.isdisjoint(second[1 : SUBJECT_WORDS + 1])
    return second if second[0] in subjects and has_verb else []


def _subject(clause: list[str]) -> str | None:
    """The pronoun for a clause's subject, if the clause shows which it is."""
    for word in clause:
        if word.lower() in PRONOUNS:
            return word.lower()
    return "it" if clause[0] in ("The", "This", "A") else _person(clause)


def _person(words: list[str]) -> str | None:
    """The pronoun that a possessive among the words points to."""
    owners = {"his": "he", "her": "she", "their": "they"}
    return next((owners[word] for word in words if word in owners), None)
