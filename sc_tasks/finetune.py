"""Fine-tune the generator on references, before the loop. It is frozen from then on."""

import logging
import random
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Decoding, Row
from sc_core.generators import is_local
from sc_core.models.training.schedule import shuffled_batches, training_steps
from sc_core.repair.drafts import judged
from sc_storage.pool.tables import read_prompts
from sc_storage.run.checkpoints import PartialCheckpoints
from sc_storage.run.serving import TUNED_GENERATOR
from sc_tasks.initialize import Prompts
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.execution import Execution
from sc_tasks.runtime.stage import Input, Job, Stats, Work, paths, stage_task

if TYPE_CHECKING:
    from sc_core.generators.local import LocalGenerator
    from sc_core.models.training.language_model import Supervised

#: How many times in all the generator is measured on validation.
VALIDATIONS = 8
log = logging.getLogger("selfcorrect")


def finetune_generator(execution: Execution, prompts: Prompts) -> None:
    if not is_local(execution.settings):
        raise SelfcorrectError("generator.finetune_steps: only a local model can be fine-tuned.")
    job = finetune.job(TUNED_GENERATOR, 0, prompts.finetune, prompts.validation)
    _do(execution, job, "Fine-tuning the generator")


def finetune_longer(execution: Execution, prompts: Prompts) -> Input | None:
    """The rival that goes on from the tuned generator for the corrector's steps, on all prompts."""
    settings, manifest = execution.settings, execution.manifest
    swapped = settings.generator.model != execution.trained_with.generator.model
    if swapped or not settings.evaluation.longer_generator or TUNED_GENERATOR not in manifest.units:
        return None
    steps = manifest.steps_until(manifest.finished)
    rows, start = prompts.finetune + prompts.train + prompts.joined, execution.made(TUNED_GENERATOR)
    job = finetune.job(f"longer-generator-{steps}", 0, rows, prompts.validation, start, steps)
    return _do(execution, job, "Fine-tuning the generator for longer")


def _do(execution: Execution, job: Job, label: str) -> Input:
    if execution.settings.generator.finetune_select == "value":
        job = replace(job, stage=replace(finetune, reads=(*reads.FINETUNE, *reads.VALUE)))
    return execution.do([job], label)[0]


@stage_task("finetune", id="sc_tasks.finetune:finetune", reads=reads.FINETUNE)
def finetune(
    work: Work,
    prompts: list[Input],
    validation: list[Input],
    start: Input | None = None,
    steps: int | None = None,
) -> Stats:
    """Keeps the weights that do best on validation; if nothing can be measured there, the last."""
    from sc_core.generators.local import LocalGenerator
    from sc_core.models.training.language_model import Trainer

    settings, counts = work.settings, Counter[str]()
    generator = LocalGenerator(settings.replace("generator", engine="transformers"))
    steps = steps or settings.generator.finetune_steps
    trainer = Trainer(generator.model, settings.generator.finetune_learning_rate, dropout=True)
    rows = list(read_prompts(paths(prompts)).values())
    if not (training := _supervised(generator, rows, counts)):
        raise SelfcorrectError(
            "Every reference is too long or is altered by the tokenizer, so the generator cannot "
            "be fine-tuned. Raise generator.max_new_tokens, or choose another generator.model."
        )
    held_out = list(read_prompts(paths(validation)).values())
    references = _supervised(generator, held_out, counts)
    batches = shuffled_batches(
        training, settings.loop.batch_size, steps, random.Random(work.seed())
    )
    latest, best = (PartialCheckpoints(work.scratch / name) for name in ("latest", "best"))
    done, record = 0, best.latest()
    if resumed := latest.latest() if record else None:
        trainer.load_weights(resumed[0])
        trainer.load_optimizer(resumed[0])
        done = resumed[1]["step"]

    leader = record[1] if record else None

    def keep_if_best(step: int) -> None:
        nonlocal leader
        by_value = settings.generator.finetune_select == "value"
        value = _mean_value(work, generator, held_out) if by_value else None
        if leader and (value or 0.0) < _merit(leader)[0]:
            return
        loss = trainer.mean_loss(references) if references else None
        state = {"value": value, "loss": loss, "step": step}
        if leader is None or _merit(state) > _merit(leader):
            best.write(step, trainer.save_weights, state)
            leader = state

    if start and not record:
        keep_if_best(0)
    for index, rate in training_steps("Fine-tuning the generator", steps, done):
        step = index + 1
        trainer.step(batches[index], rate, work.seed(step))
        if step == steps or step % max(1, steps // VALIDATIONS) == 0:
            keep_if_best(step)
        if step % settings.compute.checkpoint_steps == 0 and step < steps:
            latest.write(step, trainer.save, {"step": step})
    if (record := best.latest()) is None:
        raise SelfcorrectError("The generator's best checkpoint is damaged. Run again to redo it.")
    trainer.load_weights(record[0])
    generator.model.save(work.out)
    kept = record[1]
    log.info("Kept the generator of step %d of %d, the best on validation.", kept["step"], steps)
    return {**counts, "best_step": kept["step"], "loss": kept["loss"], "value": kept.get("value")}


def _merit(state: Stats) -> tuple[float, ...]:
    return state.get("value") or 0.0, -(state["loss"] or 0.0), state["step"]


def _mean_value(work: Work, generator: "LocalGenerator", rows: list[Row]) -> float:
    drafts = generator.draft(rows, Decoding(), [0] * len(rows))
    attempts = judged(loaded.problem(work), rows, drafts, for_feedback=False)
    values = [attempt.score.value for attempt in attempts if attempt.score.value is not None]
    return sum(values) / len(values) if values else -1e300


def _supervised(
    generator: "LocalGenerator", rows: list[Row], counts: Counter[str]
) -> list["Supervised"]:
    from sc_core.models.training.language_model import Supervised

    tokens, examples = generator.tokens, []
    for row in rows:
        ids, cut = generator.encode_prompt(row.prompt)
        for reference in row.references:
            target = [*tokens.encode(reference), tokens.ends[0]]
            if len(target) > generator.longest:
                counts["dropped_over_max_new_tokens"] += 1
            elif tokens.lost_characters(reference):
                counts["dropped_altered_by_tokenizer"] += 1
            else:
                counts["input_cut"] += cut
                examples.append(Supervised(ids, target, [1.0] * len(target)))
    return examples
