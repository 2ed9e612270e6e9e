"""What the loop asks of a problem."""

import json
import random
import string
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sc_core.base.digests import digest
from sc_core.base.errors import SelfcorrectError
from sc_core.data.cells import column_name, parsed
from sc_core.data.chats import chat_in, read_turns, reply_in
from sc_core.data.records import Prompt, Row, Score
from sc_core.generators.base import Journal
from sc_core.settings.sections import Settings

if TYPE_CHECKING:
    from sc_core.values.demands import Demands
    from sc_core.values.fluency import FluencyGuard

LONGEST_CUT, MOST_KNOWN_SCORES = 5, 1 << 17
EMPTY_CELL = "its `{}` cell is empty. Fill it in, or remove the row"
#: One figure, by prompt id.
ByPrompt = dict[str, float]


class Problem(ABC):
    #: The column that a file of plain lines fills.
    line_column = "prompt"
    #: Defaults for the settings of the same names.
    template: str | None = None
    target: float | None = None
    needs_gold = False
    #: Whether `advise` has feedback to give where the value may not be used.
    advises = False
    #: Whether samples can agree, so that resampling has a way to choose with no value.
    can_vote = True
    #: Whether a text goes on from its prompt, so that perplexity is measured after it.
    continues_prompt = False
    #: Plain words that a trim may put where it would leave a gap, if the guards are on.
    stand_ins: tuple[str, ...] = ()
    #: Whether texts are hidden in reports until asked for.
    offensive = False
    #: Whether references always join the pool, and are what the corrector is there to learn.
    supervised = False
    #: A pipeline sets this, so that a text is scored once. A server asks the value every time.
    known_scores: dict[tuple[str, str], Score] | None = None

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        for key in ("template", "target", "needs_gold"):
            if (chosen := getattr(settings.problem, key)) is not None:
                setattr(self, key, chosen)

    @abstractmethod
    def score(self, rows: Sequence[Row], texts: Sequence[str]) -> list[Score]:
        """The value and feedback of each text, as an answer to its row."""

    def fixes(self, row: Row, text: str, score: Score) -> list[str]:
        """Exact repairs of a failing text, best first. They change its form and none of its values.

        The first that does best under the value is delivered with no further evidence.
        """
        offered = [] if score.fix is None else [score.fix]
        if not row.has_demands or score.error:
            return offered
        return [*_demands(row).fixes(text), *offered]

    def guesses(self, row: Row, text: str, score: Score) -> list[str]:
        """Repairs by rules that may be wrong, best first. Like a corrector, they need evidence."""
        return []

    def read_row(self, fields: dict[str, Any]) -> Row:
        """Raises ValueError, with the fix, for fields that make no row."""
        columns = dict(fields)
        row_id, draft = columns.pop("id"), columns.pop("draft", None)
        blank = next((name for name in ("prompt", "messages") if name in columns), None)
        given = columns.pop("prompt", None) or columns.pop("messages", None)
        if isinstance(row_id, bool) or not isinstance(row_id, str | int):
            raise ValueError(f"`id` must be text or a whole number, not {row_id!r}")
        prompt, last_turn = _read_prompt(given or self._worded(columns, blank))
        draft = _read_draft(draft)
        # `references = "messages.-1"` says that a chat's last turn is a good answer, not a draft.
        is_reference = ".-1" in self.settings.problem.columns.get("references", "")
        if draft is None and not is_reference:
            draft = last_turn
        references = columns.pop("references", None)
        references = text_list(reply_in(references) or references, "references")
        return Row(row_id, prompt, references, draft, columns)

    def read_request(self, fields: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
        """A row's fields, with whatever more this problem needs of the logged `record`."""
        return fields

    def word_prompt(self, columns: dict[str, Any]) -> str:
        """The prompt of a row that has none."""
        if self.template is None:
            if "custom_id" in columns and columns.keys() & {"response", "result"}:
                raise ValueError(
                    "is a batch's result, and has no `prompt`. Put the requests in the same "
                    "file: cat requests.jsonl results.jsonl > batch.jsonl"
                )
            others = f" (its other columns: {', '.join(columns)})" if columns else ""
            raise ValueError(
                f"has no `prompt`{others}. Add one, map "
                'yours with [problem] columns = { prompt = "Yours" }, or set problem.template'
            )
        cells = {column_name(key): value for key, value in columns.items()}
        shown = {}
        for name in self._template_fields:
            if column_name(name) not in cells:
                raise ValueError(f"has no `{name}`, which problem.template needs")
            cell = cells[column_name(name)]
            cell = ", ".join(map(str, cell)) if isinstance(cell, list) else cell
            shown[name] = "" if cell is None else cell
        prompt = self.template.format_map(shown)
        # A problem's own template says nothing without its columns.
        needs_cells = self.settings.problem.template is None or not prompt.strip()
        if needs_cells and shown and all(cell == "" for cell in shown.values()):
            raise ValueError(EMPTY_CELL.format(next(iter(shown))))
        return prompt

    def _worded(self, columns: dict[str, Any], blank: str | None) -> str:
        """`blank` is the column that should have held the prompt, if the row has it."""
        try:
            return self.word_prompt(columns)
        except ValueError as error:
            if blank is None or self.template_columns() & set(map(column_name, columns)):
                raise
            raise ValueError(EMPTY_CELL.format(blank)) from error

    def known_columns(self) -> set[str]:
        """The columns that are recognised in any letter case."""
        standard = {"id", "prompt", "messages", "draft", "references", self.line_column}
        return standard | self.template_columns()

    def template_columns(self) -> set[str]:
        return set(map(column_name, self._template_fields))

    def identity(self, row: Row) -> object:
        """Equal, as JSON, for rows that ask the same thing and so belong in the same split."""
        return row.prompt

    def keep_journal(self, journal: Journal) -> None:  # noqa: B027
        """Have any model that the value asks keep its answers and its count of requests here."""

    def is_checked(self, row: Row) -> bool:
        """Whether `score` is asked about this row. If not, its request's demands alone decide."""
        return not row.is_request_only

    def check_scorable(self, row: Row) -> None:  # noqa: B027
        """Raises ValueError if the row lacks something that only `score` reads."""

    def pair_feedback(self, row: Row, worse: str, feedback: str | None, better: str) -> str | None:
        """What the better text changed. By default, the worse text's own `feedback`."""
        return feedback

    def advise(self, rows: Sequence[Row], texts: Sequence[str]) -> list[str]:
        """Feedback that reads no gold column, such as an error message."""
        return [""] * len(texts)

    def elaborate(
        self, rows: Sequence[Row], texts: Sequence[str], scores: Sequence[Score]
    ) -> list[Score]:
        """Add costly feedback to scores. It is asked for only if something will read it."""
        return list(scores)

    def spoil(self, row: Row, text: str, dice: random.Random) -> str | None:
        """A good text with a small fault, for `loop.near_pairs`: by default, a span cut out.

        `dice` is the random number generator, under the name that users' code passes it by.
        """
        if len(words := text.split(" ")) < 2:
            return None
        width = dice.randint(1, min(LONGEST_CUT, len(words) // 2))
        start = dice.randint(0, len(words) - width)
        return " ".join(words[:start] + words[start + width :])

    def phrases(self, row: Row) -> list[tuple[str, ...]]:
        """For constrained decoding: each thing that the text must hold, as ways to write it."""
        return []

    def baselines(self) -> dict[str, Callable[[Row, str], str]]:
        """Rules that rewrite a draft with no model, to show what the value alone is worth."""
        return {}

    def metrics(self, rows: Sequence[Row], texts: Sequence[str]) -> dict[str, float]:
        """Further metrics for a system's outputs."""
        return {}

    def metrics_by_prompt(
        self, prompt_ids: Sequence[str], texts: Sequence[str], thorough: bool
    ) -> dict[str, ByPrompt]:
        """Metrics that get intervals. Costly ones wait for a `thorough` evaluation."""
        return {}

    def reference_metrics(self) -> list[str]:
        """The names of the metrics against references that an evaluation adds to BLEU."""
        return list(self.settings.evaluation.metrics)

    def is_usable(self, text: str) -> bool:
        """What can be told with no value. A correction may not make a usable text unusable."""
        return self.vote(text) is not None

    def vote(self, text: str) -> str | None:
        """What must be equal for two samples to agree, when no value may choose. None abstains."""
        return " ".join(text.split())

    def judge(self, rows: Sequence[Row], texts: Sequence[str]) -> list[Score]:
        """The demands of the row's request, then `score` and the fluency guard.

        The rest of the product calls this.
        """
        if (known := self.known_scores) is None:
            return self._judge(rows, texts)
        if len(known) > MOST_KNOWN_SCORES:
            known.clear()
        # Many texts share a row, which is digested once.
        digests = {key: digest(vars(row)) for key, row in {id(row): row for row in rows}.items()}
        keys = [(digests[id(row)], digest(text)) for row, text in zip(rows, texts, strict=True)]
        new = {key: place for place, key in enumerate(keys) if key not in known}
        found = self._judge([rows[n] for n in new.values()], [texts[n] for n in new.values()])
        fresh = dict(zip(new, found, strict=True))
        known.update((key, score) for key, score in fresh.items() if not score.error)
        return [fresh.get(key) or known[key] for key in keys]

    def _judge(self, rows: Sequence[Row], texts: Sequence[str]) -> list[Score]:
        scores = [self._by_demands(row, text) for row, text in zip(rows, texts, strict=True)]
        # The value is not shown what breaks a schema, so it can count on parsing its text.
        shown = [
            place
            for place, score in enumerate(scores)
            if score.fits and not score.error and self.is_checked(rows[place])
        ]
        found = self._by_value([rows[n] for n in shown], [texts[n] for n in shown])
        for place, score in zip(shown, found, strict=True):
            demands_decide = score.value is None and not score.error and rows[place].has_demands
            if not demands_decide:
                scores[place] = score
        return scores

    def _by_demands(self, row: Row, text: str) -> Score:
        """At the target if the text fits, and with no value if the row demands nothing."""
        if not row.has_demands:
            return Score()
        try:
            score = _demands(row).score(text)
        except ValueError as error:
            return Score(error=str(error))
        target = 1.0 if self.target is None else self.target
        if score.reaches(1):
            return Score(target, "")
        # The pool keeps values and not `fits`, so a misfit also lies below the usual range.
        ceiling = min(target, 0.0) if self.is_checked(row) else target
        return Score((score.value or 0.0) + (ceiling - 1), score.feedback, fits=False)

    def _by_value(self, rows: Sequence[Row], texts: Sequence[str]) -> list[Score]:
        scores = self.score(rows, texts) if rows else []
        if len(scores) != len(texts) or not all(isinstance(score, Score) for score in scores):
            raise SelfcorrectError(
                f"{type(self).__name__}.score returned {len(scores)} items for {len(texts)} "
                "texts. It must return one selfcorrect.Score for each."
            )
        if self.settings.problem.max_perplexity is None or not texts:
            return scores
        penalties = self._guard.penalties(texts)
        return [_penalised(score, less) for score, less in zip(scores, penalties, strict=True)]

    @cached_property
    def _guard(self) -> "FluencyGuard":
        from sc_core.values.fluency import FluencyGuard

        return FluencyGuard(self.settings)

    @cached_property
    def _template_fields(self) -> list[str]:
        try:
            parts = string.Formatter().parse(self.template or "")
            names = [(name, spec) for _, name, spec, _ in parts if name is not None]
        except ValueError:
            names = [("", "")]
        if any(spec or not column_name(name).isidentifier() for name, spec in names):
            raise SelfcorrectError(
                "problem.template: braces must hold a column's name. For a plain brace, double it."
            )
        return [name for name, _ in names]


def _demands(row: Row) -> "Demands":
    from sc_core.values.demands import Demands  # Most problems never need its validator.

    return Demands.of(row)


def text_list(cell: Any, column: str) -> list[str]:
    """A list of texts, given as such, spelled out in a table's cell, or as a single text."""
    if isinstance(cell, str):
        found = parsed(cell)
        is_list = isinstance(found, list) and all(isinstance(item, str) for item in found)
        cell = found if is_list else [cell]
    if cell is not None and not (isinstance(cell, list) and all(isinstance(i, str) for i in cell)):
        raise ValueError(f"`{column}` must be a text or a list of texts")
    return [item for item in cell or [] if item.strip()]


def _read_prompt(given: Any) -> tuple[Prompt, str | None]:
    """The prompt and, if it is a chat that ends with the assistant's turn, that turn apart."""
    if isinstance(given, str):
        return given, None
    messages = chat_in(given) if isinstance(given, dict) else given
    if not isinstance(messages, list):
        inside = f", or name a field inside it ({', '.join(given)})" if type(given) is dict else ""
        raise ValueError(
            '`prompt` must be text, or messages as [{"role": "user", "content": "..."}]' + inside
        )
    turns = read_turns(messages)
    answer = turns.pop().as_draft() if turns[-1].role == "assistant" else None
    if not turns:
        raise ValueError("its chat has only the assistant's turn. Add what was asked")
    return [turn.as_message() for turn in turns], answer


def _read_draft(given: Any) -> str | None:
    if isinstance(given, dict | list):
        reply = reply_in(given)
        return json.dumps(given, ensure_ascii=False, default=str) if reply is None else reply
    if given is not None and not isinstance(given, str):
        raise ValueError(f"`draft` must be text, not {type(given).__name__}. Put it in quotes")
    return given


def _penalised(score: Score, penalty: float) -> Score:
    if score.value is None or not penalty:
        return score
    feedback = "; ".join(filter(None, [score.feedback, "write it fluently"]))
    parts = {**score.parts, "fluency": -penalty}
    return replace(score, value=score.value - penalty, feedback=feedback, parts=parts)
