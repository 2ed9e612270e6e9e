"""What a correction kept, deleted, inserted and moved. Any corrector's texts will do."""

from itertools import groupby
from typing import Literal, TypedDict

from sc_core.correctors.editing.text import Token, spelled, words

Action = Literal["keep", "delete", "insert", "move_from", "move_to"]
MARKS = {"delete": "[-{}-]", "insert": "{{+{}+}}", "move_from": "[<{}<]", "move_to": "{{>{}>}}"}


class Edit(TypedDict):
    action: Action
    text: str


def explain(draft: str, text: str) -> list[Edit]:
    """Those that are not deleted or moved from spell the text."""
    import Levenshtein  # Every result can be explained, and few are.

    old, new = words(draft), words(text)
    marked: list[tuple[Action, Token]] = []
    for kind, a, b, c, d in Levenshtein.opcodes([t.text for t in old], [t.text for t in new]):
        if kind == "equal":
            marked += [("keep", token) for token in new[c:d]]
        else:
            marked += [("delete", t) for t in old[a:b]] + [("insert", t) for t in new[c:d]]
    edits = [
        Edit(action=action, text=spelled([token for _, token in run]))
        for action, run in groupby(_with_moves(marked), lambda pair: pair[0])
    ]
    ending = text[len(text.rstrip()) :]
    return edits + [Edit(action="keep", text=ending)] * bool(ending)


def marked_up(edits: list[Edit]) -> str:
    def shown(edit: Edit) -> str:
        bare = edit["text"].lstrip()
        return edit["text"].removesuffix(bare) + MARKS.get(edit["action"], "{}").format(bare)

    return "".join(map(shown, edits))


def _with_moves(marked: list[tuple[Action, Token]]) -> list[tuple[Action, Token]]:
    """A word that is deleted in one place and inserted in another has moved."""
    deleted: dict[str, list[int]] = {}
    for place, (action, token) in enumerate(marked):
        if action == "delete" and token.text[0].isalnum():
            deleted.setdefault(token.text, []).append(place)
    for place, (action, token) in enumerate(marked):
        if action == "insert" and deleted.get(token.text):
            origin = deleted[token.text].pop(0)
            marked[origin], marked[place] = ("move_from", marked[origin][1]), ("move_to", token)
    return marked
