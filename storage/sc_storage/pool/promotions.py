"""Which checkpoint is served, and each decision that led there."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from sc_core.base.errors import SelfcorrectError, describe
from sc_core.base.stored import FORMAT, read_stored, write_json

PROMOTIONS = "promotions.json"


@dataclass(frozen=True)
class Decision:
    outcome: Literal["promoted", "held back", "rolled back", "lifted"]
    #: For a rollback, the one that is served from then on. 0 is no corrector.
    iteration: int
    #: The iteration that was served until then.
    against: int | None = None
    #: Its lead in mean value over that one, on so many validation rows.
    difference: float | None = None
    rows: int | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Promotions:
    decisions: tuple[Decision, ...] = ()

    def served(self, finished: int) -> list[int]:
        """The served iteration last, after those that rollbacks would go back to.

        A decision is stored just before its iteration is finished, and counts only from then on.
        """
        line: list[int] = []
        for decision in self.decisions:
            if decision.iteration > finished:
                continue
            # A run of format 1 served a checkpoint before its first decision.
            if not line and decision.against:
                line = [decision.against]
            if decision.outcome == "promoted":
                line.append(decision.iteration)
            elif decision.outcome == "rolled back":
                line = line[: line.index(decision.iteration) + 1] if decision.iteration else []
        return line

    @property
    def is_held(self) -> bool:
        """Whether a rollback stops all promotions, until the user lifts it."""
        changes = [each.outcome for each in self.decisions if each.outcome != "held back"]
        return changes[-1:] == ["rolled back"]

    def adding(self, decision: Decision) -> "Promotions":
        return Promotions((*self.decisions, decision))

    def write(self, run: Path) -> None:
        write_json(run / PROMOTIONS, {"format": FORMAT, **asdict(self)})

    @classmethod
    def read(cls, run: Path) -> "Promotions":
        if not (run / PROMOTIONS).exists():
            return cls()
        try:
            return cls(tuple(Decision(**d) for d in read_stored(run, PROMOTIONS)["decisions"]))
        except (KeyError, TypeError) as error:
            raise SelfcorrectError(
                f"{run / PROMOTIONS} is damaged ({describe(error)}). Restore it from a copy."
            ) from error
