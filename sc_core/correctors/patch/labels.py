"""From a pair of texts to the edit that the network is to learn."""

import random
from dataclasses import dataclass

from sc_core.text.edits import LONGEST_WRAPPED, Edit, Scope, differences, scoped
from sc_core.text.tokens import Text, split

#: A pair that differs in more ways is a rewrite, and says little about any one fault.
MOST_EDITS = 5
#: A change of case in so few tokens is an edit of those tokens, and not of the whole text.
LONGEST_LOCAL_RECASING = 3
#: An insertion is written in at most so many ways.
MOST_VARIANTS = 4


@dataclass(frozen=True)
class Label:
    #: The same change, written at each place where it could be: `, b` after a, or `b ,` before c.
    variants: list[Edit]
    scope: Scope


def label(worse: Text, better: Text, rng: random.Random) -> Label | None:
    """None if the texts have the same tokens, or if the better one is a rewrite."""
    edits = differences(worse, better)
    if not edits:
        return None
    if as_one := _recasing(worse, better, edits) or _wrapping(worse, edits):
        return Label([as_one], Scope.HERE)
    distinct = {(worse.keys[edit.start : edit.end], edit.new) for edit in edits}
    if len(distinct) > MOST_EDITS:
        return None
    # Any one edit is a right start, since later rounds make the others. Large ones are favoured,
    # because the small ones often only follow from them.
    (edit,) = rng.choices(edits, weights=[(1 + _size(each)) ** 2 for each in edits])
    scope = _widest_scope(worse, edit, edits)
    if scope == Scope.HERE and len(edits) == 1:
        return Label(_variants(better, edit), scope)
    return Label([edit], scope)


def _size(edit: Edit) -> int:
    """The tokens that it removes and adds."""
    return edit.end - edit.start + len(split(edit.new))


def _recasing(worse: Text, better: Text, edits: list[Edit]) -> Edit | None:
    """The one edit that puts the whole text in lower or upper case, if that is the change."""
    if len(edits) == 1 and edits[0].end - edits[0].start <= LONGEST_LOCAL_RECASING:
        return None
    for string in (worse.string.lower(), worse.string.upper()):
        recased = split(string)
        if recased.tokens == better.tokens:
            return Edit(0, len(worse), recased.slice(0, len(recased)))
    return None


def _wrapping(worse: Text, edits: list[Edit]) -> Edit | None:
    """The one edit that puts marks around a few tokens, if that is the change."""
    only_adds_marks = all(edit.start == edit.end and not split(edit.new).words for edit in edits)
    if len(edits) != 2 or not only_adds_marks:
        return None
    opening, closing = edits
    if closing.start - opening.start > LONGEST_WRAPPED:
        return None
    wrapped = worse.slice(opening.start, closing.start)
    return Edit(opening.start, closing.start, opening.new + wrapped + closing.new)


def _widest_scope(worse: Text, edit: Edit, edits: list[Edit]) -> Scope:
    """The scope that makes the edit at the most places, but at none where the pair lacks it."""
    wanted = {(each.start, each.end) for each in edits if each.new.lower() == edit.new.lower()}
    places = {}
    for scope in Scope:
        made = scoped(worse, edit, scope)
        if all((each.start, each.end) in wanted for each in made):
            places[scope] = len(made)
    return max(places, key=lambda scope: places[scope])


def _variants(better: Text, edit: Edit) -> list[Edit]:
    """The edit and, for an insertion, each place to its left that gives the same text."""
    variants = [edit]
    if edit.start < edit.end:
        return variants
    width = len(split(edit.new))
    for start in reversed(range(edit.start)):
        if len(variants) == MOST_VARIANTS or better.tokens[start] != better.tokens[start + width]:
            break
        variants.append(Edit(start, start, better.slice(start, start + width)))
    return variants
