"""Ready-made values that need no model."""

import json
import re
from typing import Any, ClassVar, Literal

from pydantic import Field

from sc_core.errors import SelfcorrectError, describe
from sc_core.inputs.text import read_text
from sc_core.problems.words import holds, words
from sc_core.records import Score
from sc_core.settings import Natural, Settings
from sc_core.values.base import ReadyValue


def _not_a_number(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


class JsonSchema(ReadyValue):
    """0 for what is not JSON, 1 for JSON that fits, and 1 / (1 + faults) between."""

    pass_or_fail: ClassVar[bool] = True
    given: str | dict[str, Any] = Field(alias="schema")
    _validator: Any = None

    def start(self, settings: Settings) -> None:
        import jsonschema
        from referencing import Registry

        try:
            named = isinstance(self.given, str)
            schema = json.loads(read_text(settings.path(str(self.given)))) if named else self.given
            kind = jsonschema.validators.validator_for(schema)
            kind.check_schema(schema)
        except (ValueError, TypeError, jsonschema.SchemaError) as error:
            raise SelfcorrectError(
                f"problem.values, json_schema: {self.given} is no valid schema ({describe(error)})."
            ) from error
        # With an empty registry, a `$ref` to another document is never fetched.
        self._validator = kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)

    def score_text(self, text: str) -> Score:
        from referencing.exceptions import Unresolvable

        try:
            document = json.loads(text, parse_constant=_not_a_number)
            faults = sorted(self._validator.iter_errors(document), key=lambda f: f.json_path)
        except (ValueError, RecursionError):
            return Score(0.0, "answer with valid JSON only")
        except Unresolvable as error:
            raise SelfcorrectError(
                f"problem.values, json_schema: cannot resolve {error.ref}. Move it into $defs."
            ) from error
        notes = [
            ": ".join(filter(None, [".".join(map(str, fault.path)), fault.message[:120]]))
            for fault in faults[:4]
        ]
        return Score(1 / (1 + len(faults)), "; ".join(notes))


class Regex(ReadyValue):
    pass_or_fail: ClassVar[bool] = True
    pattern: str
    must: Literal["occur", "match_whole", "not_occur"] = "occur"
    feedback: str | None = None

    def start(self, settings: Settings) -> None:
        try:
            re.compile(self.pattern)
        except re.error as error:
            raise SelfcorrectError(f"problem.values, regex: bad pattern: {error}.") from error

    def score_text(self, text: str) -> Score:
        found = (re.fullmatch if self.must == "match_whole" else re.search)(self.pattern, text)
        if bool(found) != (self.must == "not_occur"):
            return Score(1.0, "")
        advice = f"remove {found[0]}" if found else f"match {self.pattern}"
        return Score(0.0, self.feedback or advice)


class Length(ReadyValue):
    """1 inside the bounds, and outside them the ratio to the nearer one."""

    pass_or_fail: ClassVar[bool] = True
    min: Natural = 0
    max: Natural | None = None
    unit: Literal["words", "characters"] = "words"

    def start(self, settings: Settings) -> None:
        if (self.max is None and not self.min) or (self.max is not None and self.max < self.min):
            raise SelfcorrectError("problem.values, length: set min, max or both, with min <= max.")

    def score_text(self, text: str) -> Score:
        length = len(text.split() if self.unit == "words" else text)
        if length < self.min:
            return Score(length / self.min, f"use at least {self.min} {self.unit}")
        if self.max is not None and length > self.max:
            return Score(self.max / length, f"use at most {self.max} {self.unit}")
        return Score(1.0, "")


class BannedWords(ReadyValue):
    """1 / (1 + the banned words or phrases present, in any case or inflection)."""

    pass_or_fail: ClassVar[bool] = True
    words: list[str] = []
    file: str | None = None
    _banned: list[str] = []

    def start(self, settings: Settings) -> None:
        lines = read_text(settings.path(self.file)).split("\n") if self.file else []
        self._banned = list(dict.fromkeys(w.strip() for w in [*self.words, *lines] if words(w)))
        if not self._banned:
            raise SelfcorrectError(
                "problem.values, banned_words: give `words` or a `file` of them."
            )

    def score_text(self, text: str) -> Score:
        text_words = words(text)
        found = [banned for banned in self._banned if holds(text_words, banned)]
        return Score(1 / (1 + len(found)), f"remove {', '.join(found)}" if found else "")
