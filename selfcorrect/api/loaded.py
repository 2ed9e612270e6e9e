"""A settings file, a run or an export, ready to repair drafts. Imports nothing of the pipeline."""

import os
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sc_core.base.digests import derive_seed
from sc_core.base.errors import SelfcorrectError
from sc_core.correctors import Corrector, build_corrector
from sc_core.data.records import Completion, Prompt, Row
from sc_core.generators import Generator, build_generator, generator_kind
from sc_core.generators.base import why_skipped
from sc_core.problems import Problem, build_problem
from sc_core.problems.rows import to_row
from sc_core.provenance.bundle import (
    Bundle,
    read_bundle,
    read_settings,
    with_feedback_decided,
    with_tuned,
)
from sc_core.repair.candidates import Candidate, Costs, Trajectory, tally
from sc_core.repair.drafts import check, drafts_for
from sc_core.repair.evidence import Evidence, min_right_of
from sc_core.repair.loop import repair
from sc_core.repair.policy import (
    CORRECT,
    Policy,
    all_steps,
    is_from_logs,
    named_steps,
    value_steers,
    with_edits,
)
from sc_core.repair.racing import TrackRecord
from sc_core.repair.trust import Trust
from sc_core.settings.file import (
    as_overrides,
    is_settings_file,
    load_settings,
    override_settings,
    settings_over_a_run,
)
from sc_core.settings.sections import Settings
from selfcorrect.api.locating import locate
from selfcorrect.api.results import NO_DRAFT, NO_RETRY, Correction, failing_if_cut_off
from selfcorrect.api.retrying import ForgivingTools, failed_retry

BATCH_ROWS = 64


class LoadedCorrector:
    """Threads may share one; their calls take turns."""

    settings: Settings
    problem: Problem
    uses_value: bool

    def __init__(
        self,
        source: Path | Settings,
        overrides: Sequence[str] = (),
        config: Path | None = None,
        is_served: bool = False,
    ) -> None:
        """`source` is a run or an export; or a settings file or settings, with no corrector.

        The checker, the generator and the policy of `config` take the place of a run's own.
        `is_served` says that the gateway runs it.
        """
        self.bundle = Bundle(iteration=0, checkpoint="", files={})
        if isinstance(source, Settings):
            self._open_settings(source)
        elif is_settings_file(source):
            self._open_settings(load_settings(source, overrides))
        else:
            self._open_run(source, overrides, config)
        # The request budget is the training run's, not the application's.
        settings = self.settings.replace("generator", max_requests=None)
        self.problem.settings = settings
        self.settings = with_feedback_decided(settings, self.problem.needs_gold)
        self.from_logs = not self.has_corrector or is_from_logs(settings, self.bundle.sampled)
        self.min_right = min_right_of(settings, self.from_logs)
        # The gateway asked again before there was a corrector, and a promotion must not end that.
        has_upstream = is_served and bool(config or settings.generator.base_url)
        self.named_steps = named_steps(settings, has_upstream or self.from_logs)
        if self.bundle.asks_for_edits and self._given.inference.policy is None:
            self.named_steps = with_edits(self.named_steps)
        self.trust = _trust(self.bundle, self.min_right)
        #: Since loading: `drafts`, those `failing` and `repaired`, `by_STEP`, `declined_REASON`,
        #: calls, tokens, and what was cut off or went unscored.
        self.counts: Counter[str] = Counter()
        self._turn = threading.Lock()

    def _open_settings(self, settings: Settings) -> None:
        self._use(settings)
        if not self.uses_value:
            raise SelfcorrectError(
                "With no corrector, a repair needs the checker. This one reads a gold answer, or "
                "inference.use_value is false. Use a trained run, or another checker."
            )
        if self.problem.target is None:  # Or every draft would be paid for twice.
            self.problem.target = settings.problem.full_marks
            self.settings = settings.replace("problem", target=self.problem.target)

    def _open_run(self, folder: Path, overrides: Sequence[str], config: Path | None) -> None:
        from selfcorrect.api.edited_value import warn_of_edited_value

        self.bundle = bundle = read_bundle(folder)
        stored = read_settings(folder)
        if config:
            settings = settings_over_a_run(config, stored, overrides)
        else:
            settings = override_settings(stored, overrides)
        self._folder, self._given = folder, settings
        settings = with_tuned(settings, stored, folder / bundle.tuned if bundle.tuned else None)
        if bundle.policy and settings.inference.policy is None:
            settings = settings.replace("inference", policy=bundle.policy["steps"])
        self._use(settings)
        if self.uses_value:
            warn_of_edited_value(folder, bundle, stored, settings)

    def _use(self, settings: Settings) -> None:
        self.settings = settings
        self.problem = build_problem(settings)
        self.uses_value = value_steers(settings, self.problem.needs_gold)

    @property
    def has_corrector(self) -> bool:
        return self.bundle.iteration > 0

    @cached_property
    def corrector(self) -> Corrector:
        """Loaded at first use, so that bad rows are refused before that."""
        from sc_core.provenance.fingerprint import Fingerprint

        if self.bundle.base_model not in (None, Fingerprint(self._given)["corrector.model"]):
            raise SelfcorrectError(
                f"corrector.model: {self._given.corrector.model} is not the model that "
                f"{self._folder} was trained from. Set corrector.model or corrector.revision to "
                "that one."
            )
        corrector = build_corrector(self.settings)
        corrector.load(self._folder / self.bundle.checkpoint)
        return corrector

    @cached_property
    def generator(self) -> Generator:
        return build_generator(self.settings)

    @cached_property
    def policy(self) -> Policy:
        corrector = self.corrector if self.has_corrector else None
        temperature = (self.bundle.policy or {}).get("temperature")
        tools = ForgivingTools(self.problem, corrector, lambda: self.generator, temperature)
        steps = all_steps(self.named_steps, self.has_corrector)
        policy = Policy(steps, tools, self.uses_value, self.trust, self.from_logs)
        record = TrackRecord(Evidence.from_json(self.bundle.evidence).words)
        seconds = self.settings.inference.search_seconds
        return replace(policy, search_seconds=seconds, track_record=record)

    def correct(
        self, prompt: Prompt | None = None, draft: str | None = None, **columns: Any
    ) -> Correction:
        """Without a `draft`, the generator writes one."""
        given = {key: v for key, v in {"prompt": prompt, "draft": draft}.items() if v is not None}
        return self.correct_rows([self.read_row(given | columns)])[0]

    def correct_batch(self, rows: Iterable[Mapping[str, Any] | str]) -> list[Correction]:
        """Rows as in an input file, or bare prompts. One result each, in order."""
        read = [
            self.read_row({"prompt": row} if isinstance(row, str) else dict(row), number)
            for number, row in enumerate(rows, 1)
        ]
        batches = (read[first : first + BATCH_ROWS] for first in range(0, len(read), BATCH_ROWS))
        return [correction for batch in batches for correction in self.correct_rows(batch)]

    def read_row(self, fields: dict[str, Any], number: int = 1) -> Row:
        return to_row(fields, number, f"Row {number}", self.problem, self.check_row)

    def check_row(self, row: Row) -> None:
        if self.uses_value:
            self.problem.check_scorable(row)
        if row.draft is None and generator_kind(self.settings) is None:
            raise ValueError("has no `draft`, and there is no generator to write one")

    def correct_rows(self, rows: Sequence[Row]) -> list[Correction]:
        with self._turn:
            seeds = [derive_seed(self.settings.loop.seed, row.prompt) for row in rows]
            drafts = drafts_for(rows, seeds, lambda: self.generator)
            trajectories = begin(rows, drafts, self.policy)
            self.counts.update(finish(trajectories, self.policy))
        return [_result(each, self.problem) for each in trajectories]


def take_up_labels(loaded: LoadedCorrector, bundle: Bundle) -> bool:
    """Follow a bundle that differs only in what may be delivered. Returns whether it is one."""
    decisions = ("evidence", "promoted", "min_right", "rolled_back")
    if replace(loaded.bundle, **{name: getattr(bundle, name) for name in decisions}) != bundle:
        return False
    loaded.bundle = bundle
    loaded.trust = _trust(loaded.bundle, loaded.min_right)
    loaded.policy = replace(loaded.policy, trust=loaded.trust)
    return True


def _trust(bundle: Bundle, min_right: float) -> Trust:
    """A checkpoint that is not promoted only suggests, unless the caller lowers the bar."""
    trust = Evidence.from_json(bundle.evidence).trust(min_right)
    is_lowered = min_right < bundle.min_right and not bundle.rolled_back
    return trust if bundle.promoted or is_lowered else trust.without(CORRECT)


def begin(rows: Sequence[Row], drafts: Sequence[Completion], policy: Policy) -> list[Trajectory]:
    """Check the drafts."""
    candidates = [Candidate.written(draft) for draft in drafts]
    if policy.steered:
        with policy.tools.checker() as problem:
            check(problem, rows, candidates, for_feedback=True)
    seed = policy.settings.loop.seed
    return [Trajectory.begin(row, each, seed) for row, each in zip(rows, candidates, strict=True)]


def finish(trajectories: list[Trajectory], policy: Policy) -> Counter[str]:
    """Repair those that fall short. Returns the counts."""
    costs = Costs(float)
    tally((each.draft.cost for each in trajectories if each.draft.cost), "generator", costs)
    # A corrector would make up the answer that the generator refused.
    live = [each for each in trajectories if not (each.draft.cost and each.draft.cost.skipped)]
    counts = Counter(drafts=len(live))
    for spent in (costs, *repair(live, policy)):
        for name, count in spent.items():
            if name != "seconds":
                counts[name] += int(count)
    for each in live:
        if each.answer is not each.draft:
            counts[f"by_{each.answer.step}"] += 1
        if each.early_retry:  # It was sent, and then the corrector succeeded after all.
            counts.update(generator_calls=1, unneeded_retries=1)
        if each.declined:
            reason = "retry_failed" if failed_retry(each) else each.declined
            counts[f"declined_{reason}"] += 1
        if policy.steered:
            fails = policy.falls_short(each.draft.score)
            counts["failing"] += fails
            counts["repaired"] += fails and each.answer.score.repairs(
                each.draft.score, policy.tools.target
            )
            texts = [text for text in each.tried if not text.is_absent]
            counts["unscored"] += sum(text.score.value is None for text in texts)
    return counts


def _result(trajectory: Trajectory, problem: Problem) -> Correction:
    correction = Correction.of(trajectory, problem.target)
    draft = trajectory.draft.cost
    if draft and draft.skipped:
        return replace(correction, declined=f"{NO_DRAFT} ({why_skipped(draft)})")
    if correction.declined and (retry := failed_retry(trajectory)):
        return replace(correction, declined=f"{NO_RETRY}: {retry.reason}")
    return failing_if_cut_off(correction, problem)


def load(
    path: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None = None,
    trust_remote_code: bool = False,
) -> LoadedCorrector:
    """Load a checker, a settings file, a run or an export, to repair drafts with.

    A checker is a JSON Schema file, as `schema.json`, or a function, as `checks.py:score`. An
    export may be at `s3://bucket/folder` or `hf://owner/name[@revision]`. `overrides` changes
    settings, as in `{"inference.rounds": 1}`.

    This runs the checker's code, so load only what you trust. From a hub, that takes
    `trust_remote_code`.
    """
    loaded = LoadedCorrector(*locate(path, as_overrides(overrides), trust_remote_code))
    _ = loaded.policy  # A run that goes on training may prune the checkpoint.
    return loaded
