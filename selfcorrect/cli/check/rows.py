"""What `check` says of the rows themselves."""

from collections.abc import Iterator
from difflib import get_close_matches

from sc_core.data.cells import column_name
from sc_core.data.records import Row
from sc_core.data.showing import describe_row
from sc_core.evaluation.rightness import Rightness
from sc_core.problems import Problem
from sc_core.problems.splits import count_shared, require_given_texts, split_for_finetuning
from sc_core.values.function import FunctionValue

Splits = dict[str, list[Row]]


def describe_splits(splits: Splits, problem: Problem) -> Iterator[str]:
    training, validation, test = (splits[name] for name in ("train", "validation", "test"))
    require_given_texts(training, problem)
    if problem.settings.generator.finetune_steps:
        split_for_finetuning(training, problem.settings.generator.finetune_share, problem)
    yield f"Rows: {len(training)} for training, {len(validation)} validation, {len(test)} test."
    if shared := count_shared(test, training + validation, problem):
        yield f"  Note: {shared} test prompts also occur in training."
    yield from _unread_columns(training, problem)
    if not problem.offensive:
        yield "The first training row, as it is understood:"
        yield from (f"  {line}" for line in describe_row(training[0]))


def check_rightness(splits: Splits, problem: Problem) -> Iterator[str]:
    if not problem.settings.evaluation.right:
        return
    rightness, held_out = Rightness(problem.settings), splits["validation"] + splits["test"]
    if not (judged := [row for row in held_out if rightness.can_judge(row)]):
        yield f"Warning: evaluation.right can judge no held-out row: {rightness.cause}."
        return
    (score,) = rightness.value.score(judged[:1], [judged[0].draft or ""])
    if score.error:
        # No error, as it will be asked only about texts that pass, and this draft may not.
        yield f"Warning: evaluation.right failed on row {judged[0].id}'s draft: {score.error}."
    yield f"evaluation.right: {len(judged)} of {len(held_out)} held-out rows have what it reads."


def _unread_columns(rows: list[Row], problem: Problem) -> Iterator[str]:
    """An argument with a default hides a misspelled column: the function runs without it."""
    columns = {column_name(name): name for row in rows for name in row.columns}
    functions = [v for v in getattr(problem, "values", []) if isinstance(v, FunctionValue)]
    for function in functions:
        signature = function.caller.signature
        names = {column_name(name) for name in signature.names}
        lacking = names - {*signature.required, *function.caller.options, *columns}
        for name in sorted(lacking):
            for near in get_close_matches(name, columns.keys() - names, 1, 0.75):
                yield (
                    f"Warning: {function.spec} takes `{name}`, which no row has. If the column "
                    f'`{columns[near]}` is that, map it: columns = {{ {name} = "{columns[near]}" }}'
                )
