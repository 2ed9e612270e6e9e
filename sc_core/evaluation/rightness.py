"""Whether a text that passes is also right, by measures that the corrector never learns from."""

from collections.abc import Sequence
from dataclasses import replace

from sacrebleu import CHRF

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Row, prompt_text
from sc_core.generators.base import Journal
from sc_core.settings.sections import JUDGE, Settings
from sc_core.values.base import Value
from sc_core.values.function import FunctionValue
from sc_core.values.judge import Judge

#: Judges are slow to give full marks, so a 9 counts too.
RIGHT_GRADE = 0.9


class Rightness:
    """What `evaluation.right` names: a function, by which 1 or more is right, or the judge."""

    def __init__(self, settings: Settings, journal: Journal | None = None) -> None:
        self.is_judge = settings.evaluation.right == JUDGE
        try:
            self.value = _judge(settings) if self.is_judge else _function(settings)
        except SelfcorrectError as error:
            said = str(error).removeprefix("problem.value: ")
            raise SelfcorrectError(f"evaluation.right: {said}") from error
        if journal:
            self.value.keep_journal(journal)
        #: Why the first text that was left unjudged was so.
        self.cause: str | None = None

    def of(self, rows: Sequence[Row], texts: Sequence[str]) -> list[bool | None]:
        """None where it cannot judge. Logs often have gold answers for a few rows only."""
        places = [place for place, row in enumerate(rows) if self.can_judge(row)]
        asked = [_with_references(rows[n]) if self.is_judge else rows[n] for n in places]
        scores = self.value.score(asked, [texts[place] for place in places])
        labels: list[bool | None] = [None] * len(rows)
        for place, score in zip(places, scores, strict=True):
            if score.value is None:
                said = score.error or "it returned None"
                self.cause = self.cause or f"on row {rows[place].id}, {said}"
            else:
                labels[place] = score.reaches(RIGHT_GRADE if self.is_judge else 1)
        return labels

    def can_judge(self, row: Row) -> bool:
        if not isinstance(self.value, FunctionValue):
            return True
        if missing := self.value.caller.missing_columns(row):
            self.cause = self.cause or f"row {row.id} has no `{missing[0]}`"
        return not missing


def _function(settings: Settings) -> Value:
    # Deciding `needs_gold` shows it the gold columns, however it reads them.
    seeing_gold = settings.replace("problem", needs_gold=True)
    return FunctionValue(settings.evaluation.right or "", {}, seeing_gold)


def _judge(settings: Settings) -> Value:
    assert settings.evaluation.judge
    judge = Judge.model_validate(settings.evaluation.judge.model_dump())
    judge.start(settings)
    return judge


def _with_references(row: Row) -> Row:
    if not row.references:
        return row
    known = "\n".join(f"<right_answer>{text}</right_answer>" for text in row.references)
    return replace(row, prompt=f"{prompt_text(row.prompt)}\n\nKnown to be right:\n{known}")


def chrf(text: str, row: Row) -> float:
    """sacreBLEU's chrF of one text against the row's references, from 0 to 100."""
    return float(CHRF().sentence_score(text, row.references).score)
