"""Changing which checkpoint a run serves.

`promotions.json` decides, and `corrector.json`, which servers watch, follows it. Both change under
a short lock of their own, so that a rollback need not wait for training.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from sc_core.base.errors import SelfcorrectError
from sc_core.base.stored import read_stored, write_json
from sc_core.evaluation.labels import Label
from sc_core.provenance.bundle import CORRECTOR, Bundle
from sc_core.provenance.changes import VALUE_KEYS
from sc_core.settings.sections import Settings
from sc_storage.pool.manifest import Manifest
from sc_storage.pool.promotions import Decision, Promotions
from sc_storage.run.evidence import RunEvidence, drafts_were_sampled
from sc_storage.run.labels import read_labels, write_labels

LOCK = ".promotions.lock"
TUNED_GENERATOR = "generator"
#: How the names of the units that hold a chosen policy begin.
POLICY = "policy-"
#: The unit that says whether asking for edits pays.
EDITS = "edits"
FOLDS = 2
HELD = "a rollback holds until `selfcorrect rollback --lift`"


def fold_name(fold: int, iteration: int) -> str:
    """The checkpoint that learned without one fold of the prompts."""
    return f"fold-{fold}-{iteration:03d}"


def checkpoint_name(iteration: int) -> str:
    return f"corrector-{iteration:03d}"


@contextmanager
def holding_promotions(folder: Path, manifest: Manifest) -> Iterator[None]:
    """The manifest has the latest promotions, and no one else changes them meanwhile."""
    with FileLock(folder / LOCK):
        manifest.promotions = Promotions.read(folder)
        yield


def decide(
    folder: Path, manifest: Manifest, settings: Settings, iteration: int, served: int
) -> bool:
    """Returns False, and decides nothing, if another checkpoint than that is served by now."""
    with holding_promotions(folder, manifest):
        if manifest.served != served:
            return False
        # A killed writer may have decided on an unfinished iteration already.
        past = (d for d in manifest.promotions.decisions if d.iteration <= manifest.finished)
        manifest.promotions = Promotions(tuple(past))
        _decide(folder, manifest, settings, iteration)
        return True


def _decide(folder: Path, manifest: Manifest, settings: Settings | None, iteration: int) -> None:
    served = manifest.served
    promotions = manifest.promotions
    if iteration == served:
        return
    if not (found := RunEvidence(folder, manifest, settings).compare(iteration, served)):
        return
    is_promoted = found.gains and not promotions.is_held
    decision = Decision(
        outcome="promoted" if is_promoted else "held back",
        iteration=iteration,
        against=served or None,
        difference=found.difference,
        rows=found.drafts,
        reason=HELD if promotions.is_held else found.reason,
    )
    # Each label asks the question anew, and the list needs only the latest no.
    earlier = promotions.decisions
    if earlier and (earlier[-1].outcome, earlier[-1].iteration) == ("held back", iteration):
        earlier = earlier[:-1]
    manifest.promotions = Promotions((*earlier, decision))
    manifest.promotions.write(folder)


def change_labels(folder: Path, change: Callable[[list[Label]], list[Label]]) -> None:
    """Store the labels, and let them take effect: on what is delivered, and on what is served."""
    with holding_promotions(folder, Manifest(folder)):
        write_labels(folder, change(read_labels(folder)))
        _reconsider(folder)


def _reconsider(folder: Path) -> Manifest:
    """The latest checkpoint, by the labels as they are now. The caller holds the promotions."""
    manifest = Manifest.read(folder)
    # A writer that has decided on its unfinished iteration is about to publish that.
    if all(each.iteration <= manifest.finished for each in manifest.promotions.decisions):
        _decide(folder, manifest, None, manifest.finished)
    publish(folder, manifest)
    return manifest


def publish(folder: Path, manifest: Manifest) -> None:
    """Point `corrector.json` at the checkpoint to serve. The caller holds the promotions."""
    best = manifest.units[checkpoint_name(manifest.best)]
    tuned = manifest.units.get(TUNED_GENERATOR)
    if best.pruned:
        return
    evidence = RunEvidence(folder, manifest)
    observed = evidence.evidence(manifest.best)
    has_labels = any(each.right is not None for each in observed.observations)
    files = [*best.files.values(), *(tuned.files.values() if tuned else ())]
    bundle = Bundle(
        iteration=manifest.best,
        checkpoint=best.folder,
        files={f.path: f.sha256 for f in files if "optimizer" not in Path(f.path).name},
        base_model=manifest.reads.get("corrector.model"),
        tuned=tuned.folder if tuned else None,
        chat_prompts=manifest.units["prompts"].stats["chat_prompts"],
        drafts_only=manifest.units["prompts"].stats.get("drafts_only", False),
        value={key: manifest.reads[key] for key in VALUE_KEYS},
        settings_since=manifest.seal(manifest.finished).settings_since,
        policy=_policy(manifest),
        asks_for_edits=EDITS in manifest.units and manifest.units[EDITS].stats["pays"],
        sampled=drafts_were_sampled(manifest),
        evidence=observed.to_json() if has_labels else None,
        promoted=bool(manifest.served),
        min_right=evidence.min_right,
        rolled_back=manifest.promotions.is_held,
    )
    write_json(folder / CORRECTOR, bundle.to_json())


def _policy(manifest: Manifest) -> dict[str, Any] | None:
    """A checkpoint that has none of its own yet goes on with the latest."""
    names = sorted(name for name in manifest.units if name.startswith(POLICY))
    if not names:
        return None
    stats = manifest.units.get(f"{POLICY}{manifest.best:03d}", manifest.units[names[-1]]).stats
    return {"steps": stats["policy"], "temperature": stats["temperature"]}


def roll_back(folder: Path) -> tuple[int, int]:
    """Serve what was served before, which may be no corrector. Returns the old and the new."""
    with holding_promotions(folder, _with_a_checkpoint(folder)):
        manifest = Manifest.read(folder)
        last = manifest.promotions.decisions[-1] if manifest.promotions.decisions else None
        # A rollback that was killed between the two files is finished, and not made twice.
        if not (last and last.outcome == "rolled back" and _published(folder) == last.against):
            last = Decision("rolled back", _earlier(folder, manifest), manifest.served)
            manifest.promotions = manifest.promotions.adding(last)
            manifest.promotions.write(folder)
        publish(folder, manifest)
        return last.against or 0, last.iteration


def lift_rollback(folder: Path) -> int:
    """Let promotions go on, the latest checkpoint's first. Returns the served iteration."""
    with holding_promotions(folder, _with_a_checkpoint(folder)):
        manifest = Manifest.read(folder)
        if not manifest.promotions.is_held:
            raise SelfcorrectError(f"No rollback holds {folder}, so there is nothing to lift.")
        manifest.promotions.adding(Decision("lifted", manifest.served)).write(folder)
        return _reconsider(folder).served


def _with_a_checkpoint(folder: Path) -> Manifest:
    manifest = Manifest.read(folder)
    if not manifest.finished:
        raise SelfcorrectError(f"{folder} has finished no iteration, so it serves nothing yet.")
    return manifest


def _published(folder: Path) -> int:
    stored = read_stored(folder, CORRECTOR) if (folder / CORRECTOR).exists() else {}
    return int(stored.get("iteration", 0)) if stored.get("promoted", True) else 0


def _earlier(folder: Path, manifest: Manifest) -> int:
    if not manifest.served:
        raise SelfcorrectError(
            f"{folder} serves no corrector, so there is no promotion to undo. It delivers only "
            "exact repairs, rules that labels support, and retries."
        )
    line = manifest.promotions.served(manifest.finished)
    if len(line) < 2:
        return 0
    unit = manifest.units[checkpoint_name(line[-2])]
    if fault := "its checkpoint was pruned" if unit.pruned else unit.damage(folder):
        raise SelfcorrectError(
            f"Cannot go back to iteration {line[-2]}: {fault}. Raise compute.keep_checkpoints to "
            "keep more of those that were served."
        )
    return line[-2]
