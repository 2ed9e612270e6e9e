"""What a custom problem asks of each term of its value."""

from collections.abc import Sequence
from typing import ClassVar

from sc_core.generators.base import Journal
from sc_core.records import Row, Score
from sc_core.settings import Section, Settings

GOLD_COLUMNS = frozenset({"answer", "references", "ground_truth", "solution", "reward_model"})


class Value:
    #: Whether a good text scores exactly 1, which gives the problem a default target.
    pass_or_fail: ClassVar[bool] = False

    @property
    def needs_gold(self) -> bool:
        return False

    def keep_journal(self, journal: Journal) -> None:
        """For a value that asks a model."""

    def check_row(self, row: Row) -> None:
        """Raises ValueError if the row lacks a column that this value reads."""

    def score(self, rows: Sequence[Row], texts: Sequence[str]) -> list[Score]:
        return [self.score_text(text) for text in texts]

    def score_text(self, text: str) -> Score:
        raise NotImplementedError


class ReadyValue(Section, Value):
    """A value from 0 to 1 whose fields are its options in the settings file."""

    def start(self, settings: Settings) -> None:
        """Check the options, and load what they name."""
