"""The systems that an evaluation sets side by side."""

from enum import StrEnum


class System(StrEnum):
    """By the names that the pool and the metrics store. An oracle is steered by a gold answer."""

    DRAFT = "draft"
    LONGER = "longer generator"
    RESAMPLING = "resampling"
    RESAMPLING_ORACLE = "resampling (oracle)"
    REASK = "reask"
    REASK_ORACLE = "reask (oracle)"
    CORRECTOR = "corrector"
    CORRECTOR_ORACLE = "corrector (oracle)"

    @property
    def slug(self) -> str:
        """Its part of a job's name."""
        return self.name.lower().replace("_", "-")


ORACLE_OF = {
    System.RESAMPLING: System.RESAMPLING_ORACLE,
    System.REASK: System.REASK_ORACLE,
    System.CORRECTOR: System.CORRECTOR_ORACLE,
}
ORACLES = frozenset(ORACLE_OF.values())
CORRECTORS = frozenset({System.CORRECTOR, System.CORRECTOR_ORACLE})
REASKING = frozenset({System.REASK, System.REASK_ORACLE})
#: Those that write one text, and have no rounds.
DRAFTING = frozenset({System.DRAFT, System.LONGER})
