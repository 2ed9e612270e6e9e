"""Fine-tune the generator on references, before the loop. It is frozen from then on."""

import logging
import random
from collections import Counter
from typing import TYPE_CHECKING, Concatenate

from prefect import Task, task

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Decoding, Row
from sc_core.generators import is_local
from sc_core.models.training.schedule import shuffled_batches, training_steps
from sc_core.repair.drafts import judged
from sc_storage.pool.tables import read_prompts
from sc_storage.run.cache import Product
from sc_storage.run.checkpoints import PartialCheckpoints
from sc_storage.run.serving import TUNED_GENERATOR
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.running import call, run_task
from sc_tasks.runtime.state import State
from sc_tasks.runtime.task import ByContent, Input, Stats, Work, paths, writes_files

if TYPE_CHECKING:
    from sc_core.generators.local import LocalGenerator
    from sc_core.models.training.language_model import Supervised

#: How many times in all the generator is measured on validation.
VALIDATIONS = 8
#: Below every real value. JSON has no infinity.
NO_VALUE = -1e300
log = logging.getLogger("selfcorrect")


def finetune_generator(state: State) -> None:
    if state.iteration > 1 or not state.settings.generator.finetune_steps:
        return
    if not is_local(state.settings):
        raise SelfcorrectError("generator.finetune_steps: only a local model can be fine-tuned.")
    prompts = state.prompts
    tuning = call(_stage(state), TUNED_GENERATOR, 0, prompts.finetune, prompts.validation)
    run_task(state, tuning, "Fine-tuning the generator")


def finetune_longer(state: State) -> Input | None:
    """A baseline: the tuned generator, tuned on for the corrector's steps, on all prompts."""
    tuned = state.find(TUNED_GENERATOR)
    is_swapped = state.settings.generator.model != state.run.trained_with.generator.model
    if tuned is None or is_swapped or not state.settings.evaluation.longer_generator:
        return None
    steps = state.run.manifest.steps_until(state.iteration)
    prompts = state.prompts
    rows = prompts.finetune + prompts.train + prompts.joined
    name = f"longer-generator-{steps}"
    tuning = call(_stage(state), name, 0, rows, prompts.validation, tuned, steps)
    return run_task(state, tuning, "Fine-tuning the generator for longer")


def _stage(state: State) -> Task[Concatenate[Work, ...], Product]:
    if state.settings.generator.finetune_select == "value":
        return finetune.with_options(cache_policy=ByContent((*reads.FINETUNE, *reads.VALUE)))
    return finetune


@task(name="finetune", cache_policy=ByContent(reads.FINETUNE))
@writes_files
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

    settings = work.settings
    counts: Counter[str] = Counter()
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
    latest = PartialCheckpoints(work.scratch / "latest")
    best = PartialCheckpoints(work.scratch / "best")
    record = best.latest()
    leader = record[1] if record else None
    done = 0
    if record and (resumed := latest.latest()):
        folder, progress = resumed
        trainer.load_weights(folder)
        trainer.load_optimizer(folder)
        done = progress["step"]

    def keep_if_best(step: int) -> None:
        nonlocal leader
        by_value = settings.generator.finetune_select == "value"
        value = _mean_value(work, generator, held_out) if by_value else None
        if leader and (value or 0.0) < (leader.get("value") or 0.0):
            return
        loss = trainer.mean_loss(references) if references else None
        state = {"value": value, "loss": loss, "step": step}
        if leader is None or _rank(state) > _rank(leader):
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
    folder, kept = record
    trainer.load_weights(folder)
    generator.model.save(work.out)
    log.info("Kept the generator of step %d of %d, the best on validation.", kept["step"], steps)
    return {**counts, "best_step": kept["step"], "loss": kept["loss"], "value": kept.get("value")}


def _rank(state: Stats) -> tuple[float, ...]:
    """A higher value wins, then a lower loss, then a later step."""
    return state.get("value") or 0.0, -(state["loss"] or 0.0), state["step"]


def _mean_value(work: Work, generator: "LocalGenerator", rows: list[Row]) -> float:
    drafts = generator.draft(rows, Decoding(), [0] * len(rows))
    attempts = judged(loaded.problem(work), rows, drafts, for_feedback=False)
    values = [attempt.score.value for attempt in attempts if attempt.score.value is not None]
    return sum(values) / len(values) if values else NO_VALUE


def _supervised(
    generator: "LocalGenerator", rows: list[Row], counts: Counter[str]
) -> list["Supervised"]:
    from sc_core.models.training.language_model import Supervised

    tokens = generator.tokens
    examples = []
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
