"""Seals for a run of format 1, 2 or 3, which had none.

Such a manifest is converted whenever it is read, and the next writer stores the result. No file of
the pool and no checkpoint changes, and replacing the manifest is the one step that counts.
"""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from sc_core.base.stored import SETTINGS, read_stored
from sc_core.provenance.changes import recorded
from sc_storage.pool.promotions import Promotions
from sc_storage.pool.seals import Holdings, Seal, Unfinished
from sc_storage.pool.units import Unit

SEALED_FORMAT = 4
Stored = dict[str, Any]
Units = dict[str, Unit]

#: Units that an iteration measured on validation. Their stage also held all that `evaluate` made.
MEASURED = re.compile(
    r"figures-\d+|validation-(draft(-rescored)?|corrector(-oracle)?-\d+|.+-t[\d.]+|.+-tuned)-\d+"
)
TRIAL = re.compile(r"validation-(?P<trial>.+-t[\d.]+)-\d+")
#: Units that only `evaluate` uses, though they are of the stages of training.
FOR_EVALUATING = re.compile(r"test-prompts|longer-generator-\d+")
#: The last seal adopts the rows of an unfinished iteration too, as their files may be gone.
TAKEN_IN = re.compile(r"prompts-.+|index")


@dataclass(frozen=True)
class Migrated:
    seals: dict[int, Seal]
    unfinished: Unfinished
    #: By the unit's name. Those releases named a folder of the cache by its key.
    former_keys: dict[str, str]


def migrate(run: Path, stored: Stored, units: Units, promotions: Promotions) -> Migrated:
    """The units are changed in place."""
    if stored["format"] == 1:
        stored = stored | _added_in_format_2(run, stored)
    finished = len(stored["validation"])
    pending = _rename_rescored_drafts(units, stored["pending"])
    unfinished = [name for name in units if _is_unfinished(units[name], pending, finished)]
    former_keys = {name: unit.key for name, unit in units.items()}
    for name, unit in units.items():
        unit.key = ""  # No task of this release has a key of those.
        if unit.stage == "spoil":
            unit.stage = "make texts"
        unit.sealed = name not in unfinished and _is_of_training(unit)

    seals = {n: _seal(n, stored, units, promotions) for n in range(1, finished + 1)}
    if finished:
        seals[finished].holdings = _holdings(stored, units, seals[finished])
    return Migrated(seals, Unfinished(unfinished), former_keys)


def _added_in_format_2(run: Path, stored: Stored) -> Stored:
    """A run of format 1 had one set of settings, and read each of its files once, whole."""
    added: Stored = {"plans": [], "batches": {}, "pending": []}
    if not stored["validation"]:
        return added
    sections = read_stored(run, SETTINGS)["settings"]
    flat = {f"{name}.{key}": v for name, keys in sections.items() for key, v in keys.items()}
    added["plans"] = [{"since": 1, "settings": recorded(flat)}]
    added["batches"]["prompts"] = {}
    for split in ("train", "validation"):
        if source := flat[f"problem.{split}"]:
            span = {"name": Path(source).name, "sha256": stored["reads"][f"problem.{split}"]}
            added["batches"]["prompts"][split] = {"spans": [span]}
    return added


def _rename_rescored_drafts(units: Units, pending: list[str]) -> set[str]:
    """All the drafts of a split now share a prefix. Returns `pending` under the new names."""

    def renamed(name: str) -> str:
        return re.sub(r"^(validation|test)-rescored-", r"\1-draft-rescored-", name)

    for name in list(units):
        unit = units.pop(name)
        unit.name = renamed(name)
        units[unit.name] = unit
    return set(map(renamed, pending))


def _is_of_training(unit: Unit) -> bool:
    if unit.folder.startswith("variants/") or FOR_EVALUATING.search(unit.name):
        return False
    return unit.stage != "evaluate" or bool(MEASURED.fullmatch(unit.name))


def _is_unfinished(unit: Unit, pending: set[str], finished: int) -> bool:
    if not finished:
        return True
    if TAKEN_IN.fullmatch(unit.name):
        return False
    return unit.iteration > finished or (unit.name in pending and _is_of_training(unit))


def _seal(iteration: int, stored: Stored, units: Units, promotions: Promotions) -> Seal:
    """A plan held the settings of a stretch of iterations."""
    plan = [plan for plan in stored["plans"] if plan["since"] <= iteration][-1]
    reads = dict(stored["reads"] if plan is stored["plans"][-1] else plan["reads"])
    if critic := reads.get("problem.critic"):
        reads["problem.critic"] = {"thinking": None, "options": {}} | critic
    earlier = [unit for unit in units.values() if unit.sealed and unit.iteration <= iteration]
    targets = [unit.stats["target"] for unit in earlier if "target" in unit.stats]
    own = [unit for unit in earlier if max(unit.iteration, 1) == iteration]
    decisions = [each for each in promotions.decisions if each.iteration == iteration]
    return Seal(
        iteration=iteration,
        settings=plan["settings"],
        settings_since=plan["since"],
        reads=reads,
        value_version=plan.get("value_version", 1),
        target=targets[-1],
        metrics={"corrector": stored["validation"][iteration - 1]},
        promotion=asdict(decisions[0]) if decisions else None,
        files={file.path: file.sha256 for unit in own for file in unit.files.values()},
        holdings=Holdings(),
    )


def _holdings(stored: Stored, units: Units, last: Seal) -> Holdings:
    """Those releases kept no such list, so it is read from the units' names."""
    sealed = {name: unit for name, unit in units.items() if unit.sealed}
    held = Holdings(batches=[name for name in stored["batches"] if name in sealed])
    for name in held.batches:
        for split, batch in stored["batches"][name].items():
            held.offsets.setdefault(split, []).extend(batch["spans"])
    if "index" in sealed:
        held.index = [f"{name}/index.parquet" for name in ["index", *held.batches[1:]]]
    held.pool = _pool(sealed)
    for name, unit in sorted(sealed.items()):
        if re.fullmatch(r"validation-draft-\d+", name):
            rescored = name.replace("-draft-", "-draft-rescored-")
            held.drafts.append(f"{rescored if rescored in sealed else name}/trajectories.parquet")
        elif (found := TRIAL.fullmatch(name)) and unit.value_version == last.value_version:
            trials = held.trials.setdefault(found["trial"], [])
            if _shard(unit) == len(trials):
                trials.append(f"{name}/trial.parquet")
    return held


def _pool(units: Units) -> list[list[str]]:
    """Each shard's files in the order of their making, with rescored ones in their places."""
    # By shard: the path of each file, and its name within its unit.
    shards: dict[int, list[tuple[str, str]]] = {}
    in_order = sorted(units.values(), key=lambda unit: (unit.iteration, unit.stage != "rescore"))
    for unit in in_order:
        if unit.stage == "rescore":
            files = shards[_shard(unit)]
            for number, old_path in enumerate(unit.replaces):
                place = [path for path, _ in files].index(old_path)
                files[place] = _listed(unit, f"hypotheses.{number:03d}.parquet")
        elif unit.stage in ("score", "make texts"):
            shards.setdefault(_shard(unit), []).append(_listed(unit, "hypotheses.parquet"))
    return [[name for _, name in shards[shard]] for shard in sorted(shards)]


def _listed(unit: Unit, file: str) -> tuple[str, str]:
    return unit.files[file].path, f"{unit.name}/{file}"


def _shard(unit: Unit) -> int:
    return int(unit.name.rpartition("-")[2])
