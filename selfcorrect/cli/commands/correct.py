"""Repair the drafts in a file.

It prints one line of JSON for each row, in order. The line has the best `text`, whether that text
`passed` the checker, and the step that wrote it as `by`.
"""

import logging
from argparse import ArgumentParser, Namespace
from collections import Counter
from dataclasses import asdict

from sc_core.base.errors import SelfcorrectError
from selfcorrect.cli.commands import (
    add_overrides,
    add_rows,
    add_source,
    add_trust,
    advanced_options,
)

NOTES = {
    "cut_off": "texts were cut off at max_new_tokens",
    "input_cut": "inputs were longer than max_input_tokens",
    "unscored": "texts got no value",
    "unscored_edits": "edits got no value, and were passed over",
    "dropped_unusable_edits": "replies had no usable edits, so a whole retry followed",
    "dropped_copied_example": "corrections were dropped for copying from an example",
    "dropped_too_long": "texts were too long for the model",
    "dropped_foreign_facts": "edits were dropped for a number or name that their row does not have",
}
STEP_NAMES = {
    "exact": "an exact repair",
    "rules": "a rule",
    "correct": "the corrector",
    "reask": "asking again",
    "edit": "asking for edits",
    "resample": "sampling again",
}
log = logging.getLogger("selfcorrect")


def add_arguments(parser: ArgumentParser) -> None:
    add_source(parser)
    add_rows(parser)
    parser.add_argument(
        "--explain",
        action="store_true",
        help="Also print which words were kept, deleted, inserted and moved.",
    )
    add_overrides(parser)

    advanced = advanced_options(parser)
    advanced.add_argument(
        "--trajectory",
        action="store_true",
        help="Also print the text and the value after each round of repair.",
    )
    add_trust(advanced)


def run(arguments: Namespace) -> None:
    from sc_core.correctors.editing.explaining import marked_up
    from selfcorrect.api.loaded import BATCH_ROWS, LoadedCorrector
    from selfcorrect.api.locating import locate
    from selfcorrect.cli.rows import given_rows, print_json_line

    located = locate(arguments.run, arguments.overrides, arguments.trust_remote_code)
    corrector = LoadedCorrector(*located)
    rows = given_rows(arguments.file, corrector.problem, corrector.check_row)
    from sc_core.base.progress import track  # Slow to import, so a bad row is refused first.

    with track("Correcting", len(rows)) as advance:
        for first in range(0, len(rows), BATCH_ROWS):
            for correction in corrector.correct_rows(rows[first : first + BATCH_ROWS]):
                shown = asdict(correction) if arguments.trajectory else correction.as_row()
                if arguments.explain:
                    edits = correction.edits()
                    shown |= {"edits": edits, "marked": marked_up(edits)}
                print_json_line(shown)
                advance(1)
    if corrector.uses_value and corrector.problem.target is not None:
        _log_repairs(corrector.counts)
    skipped = {
        name: f"rows got no draft ({name.removeprefix('dropped_')})"
        for name in corrector.counts
        if name.startswith("dropped_") and name not in (*NOTES, "dropped_server_error")
    }
    for name, note in (NOTES | skipped).items():
        if count := corrector.counts[name]:
            log.warning("%d %s.", count, note)
    if failed := corrector.counts["dropped_server_error"]:
        raise SelfcorrectError(
            f"Every row was printed, but {failed} retries failed. "
            "The warning above has the server's error."
        )


def _log_repairs(counts: Counter[str]) -> None:
    from sc_core.repair.reasons import REASONS
    from selfcorrect.api.results import NO_RETRY

    reasons = REASONS | {"retry_failed": NO_RETRY}
    declined = Counter({said: counts[f"declined_{key}"] for key, said in reasons.items()})
    log.info(
        "Of %d drafts, %d failed: %d repaired, %d declined.",
        *(counts["drafts"], counts["failing"], counts["repaired"], declined.total()),
    )
    for step, said in STEP_NAMES.items():
        if count := counts[f"by_{step}"]:
            log.info("  %d: changed by %s", count, said)
    for said, count in (+declined).most_common():
        log.info("  %d: %s", count, said)
