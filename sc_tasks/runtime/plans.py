"""Changed settings take effect with the next iteration. Finished ones keep their own."""

import logging
from typing import Any

from sc_core.base.grouping import grouped
from sc_core.provenance.changes import OPERATIONAL, recorded
from sc_core.provenance.fingerprint import Fingerprint
from sc_core.settings.file import build_settings
from sc_core.settings.sections import Settings
from sc_storage.pool.plans import Plan
from sc_storage.run.admission import changed_keys
from sc_storage.run.folder import Run
from sc_tasks.runtime.reads import VALUE

#: How the names begin of units with rows or paid drafts, which outlast a change of settings.
INTAKE = ("prompts", "test-prompts", "index", "initialize-", "validation-draft-")
log = logging.getLogger("selfcorrect")


def adopt_settings(run: Run, settings: Settings, iterations: int) -> bool:
    """Make them the run's latest plan. Returns False if they must wait for another iteration."""
    manifest, own = run.manifest, recorded(settings.flat())
    fingerprint = Fingerprint(settings, manifest.reads)
    if not manifest.plans:
        manifest.plans.append(Plan(1, own))
    changed = changed_keys(fingerprint, manifest.plans[-1], manifest.reads)
    said = ", ".join(changed), manifest.finished + 1
    if must_wait := bool(changed) and iterations <= manifest.finished:
        log.warning(
            "Changed, but not used yet: %s. That takes iteration %d: raise loop.iterations, "
            "or run the iterate deployment.",
            *said,
        )
    else:
        if changed:
            log.info("Changed: %s. This holds from iteration %d on.", *said)
            _replan(run, fingerprint, changed)
        manifest.plans[-1].settings = own
    # Servers read this file, so a change reaches it only once an iteration has finished with it.
    run.save_settings(settings_of(manifest.plan_of(manifest.finished), settings))
    return not must_wait


def settings_of(plan: Plan, now: Settings) -> Settings:
    """With today's operational settings."""
    flat = plan.settings | {k: v for k, v in now.flat().items() if k.startswith(OPERATIONAL)}
    by_section = grouped((key.split(".")[0], key) for key in flat)
    sections: dict[str, Any] = {
        name: {key.split(".")[1]: flat[key] for key in keys} for name, keys in by_section.items()
    }
    return build_settings(sections, now.path("."), (), f"the settings of iteration {plan.since}")


def _replan(run: Run, fingerprint: Fingerprint, changed: list[str]) -> None:
    manifest, following = run.manifest, run.manifest.finished + 1
    # What the unfinished iteration did under the old settings stays in the cache, if it still fits.
    # The first logs are split by their values, so there nothing is kept.
    kept = INTAKE if manifest.finished or not fingerprint.settings.splits_by_fault else ()
    run.forget(*(manifest.units[name] for name in manifest.pending if not name.startswith(kept)))
    if manifest.plans[-1].since < following:
        manifest.plans[-1].reads = dict(manifest.reads)
        manifest.plans.append(Plan(following, {}))
    manifest.reads.update({key: fingerprint[key] for key in changed})
    manifest.changed_at = following
    if len(manifest.plans) > 1:
        before = manifest.plans[-2]
        revalued = set(changed_keys(fingerprint, before, before.reads)) & set(fingerprint.of(VALUE))
        manifest.plans[-1].value_version = before.value_version + bool(revalued)
