"""`check`: every row is read, and every part of a run is tried on a few of them.

It raises what `train` would raise, by the same code. A line that starts with "Warning" is something
that `train` accepts, but that would harm its result.
"""

from collections.abc import Iterator

from sc_core.data.records import Row
from sc_core.problems import build_problem
from sc_core.problems.splits import read_split, training_splits
from sc_core.provenance.changes import SOURCES
from sc_core.provenance.fingerprint import Fingerprint
from sc_core.settings.sections import Settings
from sc_storage.run.admission import check_for_training


def try_settings(settings: Settings, count: int) -> Iterator[str]:
    check_for_training(settings)
    Fingerprint(settings).find_sources(SOURCES)
    problem = build_problem(settings)
    problem.known_scores = {}
    splits = {"test": list[Row]()} | training_splits(problem)
    if settings.problem.test:
        splits["test"] = read_split(settings.problem.test, problem)
    Fingerprint(settings).find_training_inputs()
    yield "Settings: fine."
    from selfcorrect.cli.check.parts import try_parts  # Slow, so after what may be refused.

    yield from try_parts(splits, problem, count)
