"""The rows of each split, from the files that the settings name."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Set
from typing import Any

from sc_core.base.digests import digest
from sc_core.base.errors import SelfcorrectError, suggest
from sc_core.data.cells import column_name
from sc_core.data.forgotten import Forgotten
from sc_core.data.records import Row
from sc_core.generators import generator_kind
from sc_core.problems import Problem
from sc_core.problems.intake import Batch, allow_faults, first_batch, read_batch
from sc_core.problems.rows import Check, found_mapping, placed_rows, read_fields, renamed
from sc_core.problems.survey import retries, stratified
from sc_core.settings.sections import Settings

MOST_VALIDATION_PROMPTS = 500
#: The name under which the rows are counted that `forget` keeps out.
SKIPPED_AS_FORGOTTEN = "dropped_forgotten_rows"
NO_EXAMPLE = "loop.examples: no example has the `id` of a training row."
NO_REFERENCE = "loop.references is on, but no training row has `references`."
ID_TAKEN = (
    "the id {!r} is taken by an earlier row. Make ids unique: only logged answers to the same "
    "prompt may share one"
)


def read_split(
    name: str,
    problem: Problem,
    counts: Counter[str] | None = None,
    forgotten: Forgotten | None = None,
) -> list[Row]:
    counts = Counter() if counts is None else counts
    return _first_rows(first_batch(name, problem.settings), problem, counts, forgotten)


def row_checks(problem: Problem, training: bool) -> list[Check]:
    settings = problem.settings

    def check(row: Row) -> None:
        if settings.has_production_drafts:
            retries(row)  # It raises if they are not texts.
        if row.draft is None and generator_kind(settings) is None:
            raise ValueError("has no `draft`, and no generator is set. Set generator.model")

    checks: list[Check] = [check, problem.check_scorable]
    if settings.problem.group_by and training:
        checks.append(lambda row: _group(row, problem))
    return checks


def _first_rows(
    batch: Batch, problem: Problem, counts: Counter[str], forgotten: Forgotten | None
) -> list[Row]:
    settings, first = problem.settings, dict[str, Row]()

    def check_id(row: Row) -> None:
        if (earlier := first.setdefault(str(row.id), row)) is not row and (
            None in (row.draft, earlier.draft) or row.prompt != earlier.prompt or not row.prompt
        ):
            raise ValueError(ID_TAKEN.format(row.id))

    path, training = settings.path(batch.source), batch.source == settings.problem.train
    if not (batch.spans or path.exists()):
        raise SelfcorrectError(f"No file {path}. Paths start at the settings file.")
    faults, rows = None if path.is_file() else list[str](), []
    if records := read_batch(batch, problem, faults):
        mapping = found_mapping([fields for _, fields in records], path, problem, training)
        checks = [check_id, *row_checks(problem, training)]
        rows = [row for _, row in placed_rows(records, mapping, path, problem, checks, faults)]
    if faults:
        allow_faults(faults, len(rows), path, settings)
        counts["dropped_bad_rows"] += len(faults)
    if not rows:
        raise SelfcorrectError(f"{path} has no rows. Add some, or name another file.")
    kept = [row for row in rows if not (forgotten and forgotten.has_row(row))]
    if not kept:
        raise SelfcorrectError(f"Every row of {path} was forgotten. Name another file.")
    if len(kept) < len(rows):
        counts[SKIPPED_AS_FORGOTTEN] += len(rows) - len(kept)
    return kept


def first_batches(settings: Settings) -> dict[str, Batch]:
    """By `train` and `validation`."""
    names = {"train": settings.problem.train, "validation": settings.problem.validation}
    return {split: first_batch(name, settings) for split, name in names.items() if name}


def training_splits(
    problem: Problem,
    batches: dict[str, Batch] | None = None,
    counts: Counter[str] | None = None,
    forgotten: Forgotten | None = None,
) -> dict[str, list[Row]]:
    """A run's first `train` and `validation`, and `test` if it comes out of the training rows."""
    section, counts = problem.settings.problem, Counter() if counts is None else counts
    batches = batches or first_batches(problem.settings)
    splits = {
        split: _first_rows(batch, problem, counts, forgotten) for split, batch in batches.items()
    }
    rows = splits["train"]
    if problem.settings.splits_by_fault:
        shares = {
            "validation": section.validation_share * (not section.validation),
            "test": section.test_share,
        }
        splits |= stratified(rows, group_keys(rows, problem), shares, problem)
    elif not section.validation:
        count = min(round(section.validation_share * len(rows)), MOST_VALIDATION_PROMPTS)
        group = dict(zip(map(id, rows), group_keys(rows, problem), strict=True))
        identity = (lambda row: group[id(row)]) if section.group_by else problem.identity
        splits["validation"], splits["train"] = set_aside(rows, count, "validation", identity)
    if not (splits["train"] and splits.get("validation")):
        what = f"value of `{section.group_by}`" if section.group_by else "prompt"
        raise SelfcorrectError(
            f"{section.train} has only one distinct {what}, so none can be held out. "
            "Add rows, or name a file as problem.validation."
        )
    return splits


def unique_names(rows: list[Row], held: Set[str] = frozenset()) -> Iterator[str]:
    """Each row's id, with `#2` and so on where logged answers share one, or it is `held`."""
    taken, counts = {str(row.id) for row in rows} | held, Counter(held)
    for row in rows:
        name = row_id = str(row.id)
        counts[row_id] += 1
        while counts[row_id] > 1 and (name := f"{row_id}#{counts[row_id]}") in taken:
            counts[row_id] += 1
        yield name


def _group(row: Row, problem: Problem) -> Any:
    column = problem.settings.problem.group_by or ""
    cells = {column_name(name): cell for name, cell in (row.columns | {"id": row.id}).items()}
    if (cell := cells.get(column_name(column))) is None:
        raise ValueError(
            f"has no `{column}`, which problem.group_by names. {suggest(column, row.columns)}"[:-1]
        )
    return cell


def group_keys(rows: list[Row], problem: Problem) -> list[str]:
    """Equal for rows that must be in the same split: by their prompt, or by `group_by`."""
    if not problem.settings.problem.group_by:
        return [digest(problem.identity(row)) for row in rows]
    return [digest(str(_group(row, problem))) for row in rows]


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


def split_for_finetuning(
    rows: list[Row], share: float, problem: Problem
) -> tuple[list[Row], list[Row]]:
    """Those to tune the generator on, and the rest: it makes too few mistakes on its own."""
    tuning, rest = set_aside(rows, round(share * len(rows)), "finetune", problem.identity)
    if not rest or not any(row.references for row in tuning):
        raise SelfcorrectError(
            "generator.finetune_steps: this needs several training rows with `references`."
        )
    return tuning, rest


def require_given_texts(training: list[Row], problem: Problem) -> None:
    """Raises if the pool is to hold references or examples, and the rows lead to none."""
    loop, examples = problem.settings.loop, outside_examples(problem)
    if loop.examples and not any(str(row.id) in examples for row in training):
        raise SelfcorrectError(NO_EXAMPLE)
    if loop.references and not any(row.references for row in training):
        raise SelfcorrectError(NO_REFERENCE)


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
