"""The README of an exported corrector."""

import re
from collections import Counter
from pathlib import Path

from sc_core.evaluation.delivery import describe_evidence
from sc_core.generators import generator_kind
from sc_core.provenance.bundle import read_settings
from sc_core.repair.evidence import Evidence
from sc_core.settings.sections import EDIT_DEFAULTS, Settings
from sc_core.values import value_parts
from sc_storage.pool.manifest import Manifest
from selfcorrect.api.loaded import LoadedCorrector
from selfcorrect.report import results
from selfcorrect.report.delivery import evidence_tables

CARD = """---
library_name: {library}
tags: [selfcorrect]
---

# A corrector for {generator}

A `{kind}` corrector, trained{start} by self-corrective learning (Welleck et al. 2022).
It repairs drafts to raise this value: `{value}`.

```python
import selfcorrect

result = selfcorrect.load("path/to/this/folder").correct(prompt, {draft}, **columns)
print(result.text, result.passed, result.by, result.declined)
```

## What it delivers

{delivers}

## Metrics

Iteration {iteration} on {scope}, with up to {rounds} rounds.
These are the corrector's own metrics, as if all its repairs were delivered.

{tables}

{verdicts}

## Data

{train} training and {validation} validation {rows} from `{file}`; {hypotheses} scored texts in the
pool; {steps} steps of {batch} pairs. References in the pool: {references}.
{more_on_data}
## Limits

- It was measured on this generator's drafts and prompts like these, and on nothing else.
- It raises the value, and whatever the value does not check may get worse.
- {steering}
- {lengths}
{memory}- The terms of the generator, the data and any model that it began as still apply.
- Loading this folder with selfcorrect runs the code in `files/`. From a model hub, that takes
  `trust_remote_code=True`, or your own `problem.value` in its place.
"""
MEMORY = (
    "This folder holds no training row, but weights that were trained to write can memorise what "
    "they saw, names and numbers too. Share it only with those who may read the training rows."
)
EXAMPLES = (
    "`examples.json` holds short excerpts of training drafts. Their numbers, ids, names and "
    "addresses are hidden, and so is every word that few rows share. Read it before you share it."
)
GUARDED = (
    "A draft that passes is left alone. One that fails is returned as it is, with the reason in "
    "`declined`, unless a repair passes both the checker and the guards."
)


def model_card(run: Path, manifest: Manifest, loaded: LoadedCorrector) -> str:
    settings, metrics = read_settings(run), manifest.headline_metrics()
    assert metrics, "a run with a corrector has metrics"
    if repairs := metrics.get("repairs"):
        # The error's message may quote a row.
        metrics = metrics | {"repairs": repairs | {"why_unjudged": "see `selfcorrect evaluate`"}}
    notes = results.repair_notes(metrics) + results.verdicts(metrics) + results.caveats(metrics)
    units = [unit for unit in manifest.units.values() if unit.iteration <= manifest.best]
    made = sum(
        (Counter(u.stats["sources"]) for u in units if u.stage == "make texts"), Counter[str]()
    )
    sources = ", ".join(f"{count} {source}" for source, count in made.most_common())
    kind = settings.corrector.kind
    memory = {"patch": None, "prompted": EXAMPLES}.get(kind, MEMORY)
    has_references = settings.loop.references or loaded.problem.supervised or made["reference"]
    return CARD.format(
        library="selfcorrect" if kind in ("patch", "prompted") else "transformers",
        draft="draft=None" if generator_kind(settings) not in (None, "recorded") else "draft",
        delivers=_delivers(loaded),
        generator=_generator(settings),
        kind=_public(settings.corrector.kind),
        start=_start(settings),
        value=" + ".join(_public(part.use) for part in value_parts(settings))
        or _public(settings.problem.kind),
        iteration=metrics["iteration"],
        scope=results.scope(metrics),
        rows="drafts" if settings.has_production_drafts else "prompts",
        rounds=settings.inference.rounds,
        tables="\n\n".join(_markdown(*table) for table in results.tables(metrics)),
        verdicts="\n".join(re.sub("^ *", r"\g<0>- ", line) for line in notes),
        train=sum(u.stats.get("train", 0) for u in units if u.stage == "prompts"),
        validation=sum(u.stats.get("validation", 0) for u in units if u.stage == "prompts"),
        file=Path(settings.problem.train or "").name,
        hypotheses=made.total()
        + sum(u.stats["hypotheses"] - u.stats["unscored"] for u in units if u.stage == "score"),
        steps=manifest.steps_until(manifest.best),
        batch=settings.loop.batch_size,
        references="yes" if has_references else "no",
        more_on_data=f"Made from the drafts: {sources}.\n" * bool(made),
        memory=f"- {memory}\n" if memory else "",
        steering=_steering(loaded),
        lengths=loaded.corrector.limits(),
    )


def _delivers(loaded: LoadedCorrector) -> str:
    bundle, min_right = loaded.bundle, loaded.min_right
    if not bundle.promoted:
        said = "The corrector was not promoted, so each of its repairs is only a `suggestion`."
    elif min_right:
        said = (
            "A repair is delivered only for the kinds of fault on which labels show it right "
            f"{min_right:.0%} of the time. Any other is a `suggestion`."
        )
    else:
        said = "Every repair is delivered, as `inference.min_right` is 0."
    findings = describe_evidence(Evidence.from_json(bundle.evidence), min_right)
    return "\n\n".join(
        [said, *(_markdown(head, rows) for _, head, rows in evidence_tables(findings))]
    )


def _steering(loaded: LoadedCorrector) -> str:
    if not loaded.uses_value:
        return "No value is used at inference, so a result can be worse than its draft."
    if loaded.settings.inference.guards:
        return GUARDED
    return "The checker picks the best text seen, so the result never scores below the draft."


def _generator(settings: Settings) -> str:
    section = settings.generator
    name = section.model or (section.kind if ":" in (section.kind or "") else None)
    return f"`{_public(name)}`" if name else "given drafts"


def _start(settings: Settings) -> str:
    """The model that the corrector began as. A user's class may well ignore the default one."""
    section = settings.corrector
    if section.kind in EDIT_DEFAULTS and not section.model:
        return " from scratch"
    if section.kind == "patch":
        return f" on the word vectors of `{_public(section.model)}`"
    if section.kind == "prompted":
        return f" to choose the examples that `{_public(section.model)}` is shown,"
    if not section.model or (":" in section.kind and not settings.is_changed("corrector.model")):
        return ""
    return f" from `{_public(section.model)}`"


def _public(name: str) -> str:
    """A card gets published, so it shows no path of the machine."""
    return Path(name).name if Path(name).is_absolute() else name


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
