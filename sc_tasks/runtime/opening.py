"""Opening a run for a flow: its lock, its settings, and the record of how the flow ended."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from prefect.runtime import flow_run

from sc_core.base.digests import digest
from sc_core.base.errors import SelfcorrectError, describe
from sc_core.base.stored import SETTINGS
from sc_core.provenance.bundle import read_settings
from sc_core.provenance.changes import OPERATIONAL, matching, recorded
from sc_core.provenance.fingerprint import Fingerprint
from sc_core.settings.file import build_settings, load_settings, override_settings
from sc_core.settings.sections import Settings
from sc_storage.damage import check_sizes, require_whole
from sc_storage.ledger.history import Ledger
from sc_storage.run.admission import changed_keys, check_for_training, refuse_changes
from sc_storage.run.folder import Run
from sc_storage.run.locks import writer_lock
from sc_storage.sharing import latest_settings, shared
from sc_tasks.runtime import loaded
from sc_tasks.runtime.borrowing import remember
from sc_tasks.runtime.on_ray import RayRunner
from sc_tasks.runtime.reads import FREE_IN_EVALUATION

log = logging.getLogger("selfcorrect")


class OpenRun(Run):
    """A run that a flow holds, with the settings that the flow was given."""

    #: The ledger's id of this start of the flow.
    attempt: str

    def __init__(self, folder: Path, settings: Settings, trained_with: Settings) -> None:
        super().__init__(folder, settings)
        # Nothing can be known of the run without its last seal.
        require_whole(self, settings, self.manifest.seal_files[-1:])
        self.settings = settings
        self.trained_with = trained_with
        self.fingerprint = Fingerprint(settings, self.manifest.reads)
        self.ledger = Ledger(folder, self.manifest.run_id, settings.compute.ledger_url_env)
        #: Begins the names of the units of an evaluation under other settings than the run's.
        self.variant = ""
        self.ray: RayRunner | None = None
        #: How many tasks were `done`, and how many `reused`.
        self.counts: Counter[str] = Counter()

    @property
    def changed(self) -> list[str]:
        return changed_keys(self.fingerprint, self.manifest.last_seal)

    @property
    def changes_precision(self) -> bool:
        """Then the user is asking what that changes, so earlier results will not do."""
        return self.settings.compute.precision != self.trained_with.compute.precision


def absolute(path: str, parameter: str) -> Path:
    if not Path(path).is_absolute():
        raise SelfcorrectError(
            f"{parameter}={path} is a relative path, and a flow has no working folder. "
            "Give an absolute path."
        )
    return Path(path)


def training_settings(folder: Path, config: str | None, overrides: Sequence[str]) -> Settings:
    if config:
        return load_settings(absolute(config, "config"), overrides)
    if not (folder / SETTINGS).exists():
        raise SelfcorrectError(f"{folder} is not a run yet. Pass config=FILE the first time.")
    return latest_settings(folder, overrides)


@contextmanager
def open_for_training(folder: Path, settings: Settings, flow: str) -> Iterator[OpenRun]:
    check_for_training(settings)
    with writer_lock(folder), shared(folder, settings):
        run = OpenRun(folder, settings, settings)
        refuse_changes(run, settings)
        if settings.compute.mirror and not run.cache.results.exists():
            # The run has come from its mirror, which holds unfinished work but no cache.
            units = run.manifest.units.values()
            remember(run.cache, folder, [unit for unit in units if not unit.sealed])
        with _noted_in_ledger(run, flow):
            run.save_settings(_for_servers(run))
            yield run


def _for_servers(run: OpenRun) -> Settings:
    """Servers read the stored settings, so a change reaches those only with a seal."""
    if not run.changed:
        return run.settings
    # Operational settings take effect at once.
    sections = run.settings.sections()
    for key, value in recorded(read_settings(run.folder).flat()).items():
        section, name = key.split(".")
        sections[section][name] = value
    return build_settings(sections, run.settings.path("."), (), str(run.folder))


@contextmanager
def open_for_evaluation(folder: Path, overrides: Sequence[str]) -> Iterator[OpenRun]:
    stored = latest_settings(folder)
    settings = override_settings(stored, overrides)
    with writer_lock(folder), shared(folder, settings):
        run = OpenRun(folder, settings, stored)
        if not run.manifest.finished:
            raise SelfcorrectError(f"{folder} has finished no iteration. Run `selfcorrect train`.")
        if differing := _differences(run):
            run.variant = f"{digest(differing)[:10]}-"
            log.info("Evaluating with another %s than the run's own.", ", ".join(differing))
        with _noted_in_ledger(run, "evaluate"):
            yield run


def _differences(run: OpenRun) -> dict[str, object]:
    """The content of each setting in which an evaluation differs from the run."""
    before = run.trained_with.flat()
    edited = {key for key, value in run.settings.flat().items() if value != before[key]}
    changed = set(run.changed)
    free = matching(edited, FREE_IN_EVALUATION)
    fixed = {key for key in edited if key not in free and not key.startswith(OPERATIONAL)}
    fixed |= edited & {"loop.iterations"}
    fixed |= changed & {"corrector.model"}  # The trained weights go on top of it.
    if fixed:
        raise SelfcorrectError(
            f"Evaluating cannot change {', '.join(sorted(fixed))}: that takes training. "
            f"Use: selfcorrect fork {run.folder} NEW_DIR --set key=value"
        )
    differing = run.fingerprint.of(edited | changed)
    if run.changes_precision:
        differing["compute.precision"] = run.settings.compute.precision
    return differing


@contextmanager
def _noted_in_ledger(run: OpenRun, flow: str) -> Iterator[None]:
    log.setLevel(logging.INFO)  # For Prefect's own log, when the flow runs in a deployment.
    run.flush()
    run.ledger.migrate()
    run.attempt = run.ledger.begin_execution(flow, str(flow_run.id))
    try:
        with ExitStack() as cleanup:
            cleanup.callback(loaded.release)
            if run.settings.compute.runner == "ray":
                run.ray = RayRunner(run.settings.compute, cleanup)
            check_sizes(run, run.settings)
            yield
    except BaseException as error:
        state = "failed" if isinstance(error, Exception) else "interrupted"
        message = str(error) if isinstance(error, SelfcorrectError) else describe(error)
        with suppress(SelfcorrectError):
            run.ledger.end_execution(run.attempt, state, message)
        raise
    run.ledger.end_execution(run.attempt, "done")
    log.info(
        "Tasks done: %d. Reused from earlier work: %d.", run.counts["done"], run.counts["reused"]
    )
