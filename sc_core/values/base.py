"""What a custom problem asks of each term of its value."""

import json
from collections.abc import Sequence
from typing import Any, ClassVar

from sc_core.data.cells import column_name
from sc_core.data.records import Row, Score
from sc_core.data.requests import Exchange
from sc_core.generators.base import Journal
from sc_core.settings.sections import Section, Settings

GOLD_COLUMNS = frozenset({"answer", "references", "ground_truth", "solution", "reward_model"})


class Value:
    #: Whether a good text scores exactly 1, which gives the problem a default target.
    pass_or_fail: ClassVar[bool] = False

    @property
    def needs_gold(self) -> bool:
        return False

    @property
    def reads_requests(self) -> bool:
        """Whether it has `logged_columns`."""
        return False

    def logged_columns(self, exchange: Exchange, fields: dict[str, Any]) -> dict[str, Any]:
        """What it needs of a logged request, beyond the `fields` that the row has."""
        return {}

    def keep_journal(self, journal: Journal) -> None:
        """For a value that asks a model."""

    def check_row(self, row: Row) -> None:
        """Raises ValueError if the row lacks a column that this value reads."""

    def score(self, rows: Sequence[Row], texts: Sequence[str]) -> list[Score]:
        return [self.score_text(text) for text in texts]

    def score_text(self, text: str) -> Score:
        raise NotImplementedError

    def fixes(self, row: Row, text: str) -> list[str]:
        """Exact repairs of the text, as for `Problem.fixes`."""
        return []

    def guesses(self, row: Row, text: str) -> list[str]:
        """Repairs that may be wrong, as for `Problem.guesses`."""
        return []


class ReadyValue(Section, Value):
    """A value from 0 to 1 whose fields are its options in the settings file."""

    def start(self, settings: Settings) -> None:
        """Check the options, and load what they name."""


def cell(row: Row, column: str) -> Any:
    """The row's entry in a column, whatever the name's case and spacing, or None."""
    if column in row.columns:
        return row.columns[column]
    wanted = column_name(column)
    return next((entry for key, entry in row.columns.items() if column_name(key) == wanted), None)


def needed_cell(row: Row, column: str, value: str) -> Any:
    """Raises ValueError if the row lacks the column, which the ready-made `value` reads."""
    if (entry := cell(row, column)) is None:
        if column_name(column) in map(column_name, row.columns):
            raise ValueError(f"its `{column}` cell is empty. Fill it in, or remove the row")
        raise ValueError(
            f"has no `{column}`, which the checker {value} reads (its columns: "
            f'{", ".join(row.columns) or "none"}). Add it, or name yours with column = "Yours" '
            "under [[problem.values]]"
        )
    return entry


def nested(entry: Any, column: str) -> Any:
    """A list or mapping, which a table's cell holds as JSON. Anything else is left as it is."""
    if not (isinstance(entry, str) and entry.lstrip().startswith(("[", "{"))):
        return entry
    try:
        return json.loads(entry)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"`{column}` is not valid JSON ({error}). Correct it") from error
