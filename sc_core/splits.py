"""The rows of each split, from the files that the settings name."""

from collections import defaultdict
from collections.abc import Callable

from sc_core.digests import digest
from sc_core.errors import SelfcorrectError
from sc_core.generators import generator_kind
from sc_core.inputs.rows import read_fields, read_rows, renamed
from sc_core.problems import Problem
from sc_core.records import Row

MOST_VALIDATION_PROMPTS = 500


def read_split(name: str, problem: Problem) -> list[Row]:
    settings, ids = problem.settings, set[str]()

    def check(row: Row) -> None:
        if str(row.id) in ids:
            raise ValueError(f"the id {row.id!r} is taken by an earlier row. Make ids unique")
        ids.add(str(row.id))
        if row.draft is None and generator_kind(settings) is None:
            raise ValueError("has no `draft`, and no generator is set. Set generator.model")

    path = settings.path(name)
    if not (rows := read_rows(path, problem, check, problem.check_scorable)):
        raise SelfcorrectError(f"{path} has no rows. Add some, or name another file.")
    return rows


def training_and_validation(problem: Problem) -> tuple[list[Row], list[Row]]:
    own = problem.settings.problem
    rows = read_split(own.train or "", problem)
    if own.validation:
        return rows, read_split(own.validation, problem)
    count = min(round(own.validation_share * len(rows)), MOST_VALIDATION_PROMPTS)
    validation, training = set_aside(rows, count, "validation", problem.identity)
    if not training:
        raise SelfcorrectError(
            f"{own.train} has only one distinct prompt, so none can be held out. "
            "Add rows, or name a file as problem.validation."
        )
    return training, validation


def set_aside(
    rows: list[Row], count: int, salt: str, identity: Callable[[Row], object]
) -> tuple[list[Row], list[Row]]:
    """About `count` rows, and the rest. Rows that ask the same stay together, whatever the seed."""
    keys = [digest(salt, identity(row)) for row in rows]
    distinct = sorted(set(keys))
    wanted = round(count * len(distinct) / len(rows))
    chosen = set(distinct[: max(1, min(wanted, len(distinct) - 1))])
    keyed = list(zip(keys, rows, strict=True))
    return [row for k, row in keyed if k in chosen], [row for k, row in keyed if k not in chosen]


def count_shared(rows: list[Row], others: list[Row], problem: Problem) -> int:
    known = {digest(problem.identity(row)) for row in others}
    return sum(digest(problem.identity(row)) in known for row in rows)


def outside_examples(problem: Problem) -> dict[str, list[str]]:
    """The texts of `loop.examples`, by row id."""
    settings, texts = problem.settings, defaultdict[str, list[str]](list)
    if settings.loop.examples:
        for where, fields in read_fields(settings.path(settings.loop.examples), problem):
            try:
                named = renamed(fields, problem)
                if named.get("id") is None or not isinstance(named.get("text"), str):
                    raise ValueError("an example needs a training row's `id`, and a `text`")
            except ValueError as error:
                raise SelfcorrectError(f"{where}: {error}.") from error
            texts[str(named["id"])].append(named["text"])
    return texts
