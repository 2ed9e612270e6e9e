"""Fine-tune the generator on references, before the loop. It is frozen from then on."""

import random
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from sc_core.errors import SelfcorrectError
from sc_core.generators import generator_kind
from sc_core.progress import track
from sc_core.records import Row
from sc_tasks.execution import Execution
from sc_tasks.initialize import Prompts
from sc_tasks.job import Job, Stage, Stats, Work
from storage.checkpoints import PartialCheckpoints
from storage.run import TUNED_GENERATOR
from storage.tables import read_prompts

if TYPE_CHECKING:
    from sc_core.generators.local import LocalGenerator
    from sc_core.models.training import Supervised

#: How many times in all the validation loss is measured.
VALIDATIONS = 8


def finetune_generator(execution: Execution, prompts: Prompts) -> None:
    if generator_kind(execution.settings) != "local":
        raise SelfcorrectError("generator.finetune_steps: only a local model can be fine-tuned.")
    inputs = {"prompts": prompts["finetune"], "validation": prompts["validation"]}
    execution.do([Job(FINETUNE, TUNED_GENERATOR, 0, inputs)], "Fine-tuning the generator")


def finetune(work: Work, out: Path) -> Stats:
    """Keeps the weights with the lowest validation loss, or with no references the last."""
    from sc_core.generators.local import LocalGenerator
    from sc_core.models.training import Trainer, rate_factor

    settings, counts = work.settings, Counter[str]()
    generator, steps = LocalGenerator(settings), settings.generator.finetune_steps
    trainer = Trainer(generator.model, settings.generator.finetune_learning_rate, dropout=True)
    if not (training := _supervised(generator, list(work.rows().values()), counts)):
        raise SelfcorrectError(
            "Every reference is too long or is altered by the tokenizer, so the generator cannot "
            "be fine-tuned. Raise generator.max_new_tokens, or choose another generator.model."
        )
    validation = _supervised(
        generator, list(read_prompts(work.paths("validation")).values()), counts
    )
    size, dice, order = settings.loop.batch_size, random.Random(work.seed()), list[int]()
    while len(order) < steps * size:
        order += dice.sample(range(len(training)), len(training))
    latest, best = (PartialCheckpoints(work.scratch / name) for name in ("latest", "best"))
    done, record = 0, best.latest()
    if resumed := latest.latest() if record else None:
        trainer.load_weights(resumed[0])
        trainer.load_optimizer(resumed[0])
        done = resumed[1]["step"]
    lowest = record[1]["loss"] if record else float("inf")
    with track("Fine-tuning the generator", steps, done) as advance:
        for step in range(done + 1, steps + 1):
            batch = [training[index] for index in order[(step - 1) * size : step * size]]
            trainer.step(batch, rate_factor(step - 1, steps), work.seed(step))
            advance(1)
            if step == steps or step % max(1, steps // VALIDATIONS) == 0:
                loss = trainer.mean_loss(validation) if validation else -step
                if loss < lowest:
                    lowest = loss
                    best.write(step, trainer.save, {"loss": loss, "step": step})
            if step % settings.compute.checkpoint_steps == 0 and step < steps:
                latest.write(step, trainer.save, {"step": step})
    if (record := best.latest()) is None:
        raise SelfcorrectError("The generator's best checkpoint is damaged. Run again to redo it.")
    trainer.load_weights(record[0])
    generator.model.save(out)
    return {**counts, "best_step": record[1]["step"], "loss": lowest if validation else None}


def _supervised(
    generator: "LocalGenerator", rows: list[Row], counts: Counter[str]
) -> list["Supervised"]:
    from sc_core.models.training import Supervised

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


READS = ("model", "finetune_*", "chat_template", "max_new_tokens", "max_input_tokens")
FINETUNE = Stage(
    "finetune", finetune, ("loop.seed", "loop.batch_size", *(f"generator.{key}" for key in READS))
)
