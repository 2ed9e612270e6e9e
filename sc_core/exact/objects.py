"""The exact repair of a text that should be one JSON document."""

import json
import re
from typing import Any

from sc_core.exact.casts import conformed
from sc_core.exact.chatter import (
    FENCE,
    NEAR,
    PROSE_BRACKET,
    has_open_fence,
    require_chatter,
    stands_alone,
    without_reasoning,
)
from sc_core.exact.documents import UNREADABLE, rewrite_json, write_json
from sc_core.exact.schemas import Schema
from sc_core.exact.syntax import Reader, Unclear, without_markdown_escapes

_OPENER = re.compile(r"[\[{]")
_ESCAPED_ONCE = re.compile(r'[\[{](?:[\s\[{]|\\n)*+\\"')
_SPARE_CLOSERS = re.compile(r"\s*+[\]}]++")
#: A footnote's mark or a checkbox is valid JSON too. It is data only if it is brought in as such.
_MARK_IN_PROSE = re.compile(r"\[(?:\d{1,3}| )\]")
_BRINGS_IN = re.compile(r"(?:^|[:>]|\bis|(?:`|~~~)\w*+)\Z")


def repair_json(text: str, schema: Schema) -> str | None:
    """The repair may still break the schema, as when a field is missing. None if there is none."""
    try:
        documents, original = find_documents(text)
        document = conformed(_as_one(documents, schema), schema)
        # Items that stand in no list have no closing bracket to show that they are all there.
        is_made_a_list = isinstance(document, list) and not isinstance(documents[0], list | str)
        if is_made_a_list and has_open_fence(text):
            return None
        repaired = rewrite_json(document, original)
    except UNREADABLE:
        return None
    return None if repaired == text else repaired


def find_documents(text: str) -> tuple[list[Any], str]:
    """The documents that stand together in the text, and the stretch of it that they fill.

    Raises one of UNREADABLE if there is none, or if the rest is more than chatter.
    """
    text = without_reasoning(text).strip()
    try:
        return _find(text)
    except Unclear:
        if _ESCAPED_ONCE.match(text):
            return _find(json.loads(f'"{text}"', strict=False))
        unescaped = without_markdown_escapes(text)
        if unescaped == text:
            raise
        return _find(unescaped)


def _find(text: str) -> tuple[list[Any], str]:
    opening = FENCE.match(text)
    bare = text[opening.end() :].rstrip("`~").strip() if opening else text
    try:
        documents = Reader(bare).values()
    except Unclear:
        return _find_in_prose(text)
    # Only its closing bracket or quote shows that a value is whole: 12 may be cut from 125.
    is_cut_off = bool(opening) and text[-1].isalnum()
    if not documents or is_cut_off:
        raise Unclear("no whole value")
    return documents, bare


def _find_in_prose(text: str) -> tuple[list[Any], str]:
    documents: list[Any] = []
    start = end = place = 0
    while opener := _OPENER.search(text, place):
        reader = Reader(text, opener.start())
        bracket = PROSE_BRACKET.match(text, opener.start())
        try:
            # Read alone, so that a stray quote or comment in it cannot lead through the whole text.
            document = Reader(bracket[0]).value() if bracket else reader.value()
        except Unclear:
            if bracket is None:
                raise  # What is inside a broken document is never looked at.
            place = bracket.end()
            continue
        if documents and text[end : opener.start()].strip() not in ("", ","):
            raise Unclear("several documents")
        start = start if documents else opener.start()
        end = place = bracket.end() if bracket else reader.place
        documents.append(document)
    spare = _SPARE_CLOSERS.match(text, end)
    rest = spare.end() if spare else end
    if not documents or not stands_alone(text, start, rest):
        raise Unclear("no document that stands alone")
    is_a_mark = _MARK_IN_PROSE.fullmatch(text, start, end)
    if is_a_mark and not _BRINGS_IN.search(text[:start].rstrip()[-NEAR:]):
        raise Unclear("a footnote or a checkbox")
    require_chatter([text[:start], text[rest:]])
    return documents, text[start:end]


def _as_one(documents: list[Any], schema: Schema) -> Any:
    first = documents[0]
    are_objects = all(isinstance(document, dict) for document in documents)
    if len(documents) > 1 and are_objects and _wants_a_list(schema):
        return documents
    if len(documents) > 1 and not (are_objects and len(set(map(write_json, documents))) == 1):
        raise Unclear("several documents")
    if isinstance(first, str) and _wants_a_list(schema) and not first.lstrip().startswith("["):
        raise Unclear("a sentence in quotes, which is no list of one")
    return first


def _wants_a_list(schema: Schema) -> bool:
    def has_wrong_type(document: Any) -> bool:
        return any(error.kind.name == "type" for error in schema.errors(document))

    return has_wrong_type({}) and not has_wrong_type([])
