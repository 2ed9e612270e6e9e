"""Tune a run's generator with TRL's GRPO on the same value, and evaluate it as `evaluate` would.

GRPOTrainer takes only causal models, so two of its methods are replaced by our own sampling and
forward pass. It thereby has the corrector's speed-ups, frozen embeddings and no dropout.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch
import transformers
import trl
from datasets import Dataset

import selfcorrect
from sc_core.base.digests import derive_seed
from sc_core.data.records import Decoding
from sc_core.evaluation.outcomes import bleu
from sc_core.generators import build_generator
from sc_core.metrics.bootstrap import mean_with_interval
from sc_core.models.decoding.search import Start, decode
from sc_core.models.training.language_model import freeze_embeddings
from sc_core.problems.splits import read_split, training_splits
from sc_core.repair.candidates import Trajectory
from sc_core.repair.drafts import drafts_for, judged
from sc_core.repair.loop import repair
from sc_core.repair.policy import Policy
from sc_core.repair.tools import Tools

GROUP, PROMPTS = 8, 4


def tune(generator, problem, rows, seconds, rate, folder):
    """Returns the steps taken. The rate falls with the time left, as the corrector's does."""
    model, end = generator.model, generator.tokens.ends[0]
    seed = generator.settings.loop.seed
    freeze_embeddings(model)

    class Trainer(trl.GRPOTrainer):
        def _generate_single_turn(self, prompt_ids, *_, **__):
            first = self.state.global_step * len(prompt_ids)
            starts = [Start(ids, derive_seed(seed, n)) for n, ids in enumerate(prompt_ids, first)]
            made = decode(model, starts, Decoding("sample", temperature=1.0), generator.longest)
            return [decoded.ids + [end] * (not decoded.cut_off) for decoded in made], None, None

        def _get_per_token_logps_and_entropies(self, _, ids, mask, width, *__, **___):
            real = mask.bool()
            inputs, targets = (
                [
                    row[present].tolist()
                    for row, present in zip(ids[:, part], real[:, part], strict=True)
                ]
                for part in (slice(-width), slice(-width, None))
            )
            logits, real = model.target_logits(inputs, targets), real[:, -width:]
            losses = torch.nn.functional.cross_entropy(
                logits, ids[:, -width:][real], reduction="none"
            )
            blank = logits.new_zeros(real.shape)
            return blank.masked_scatter(real, -losses), blank, None

    class Clock(transformers.TrainerCallback):
        def on_step_begin(self, args, state, control, optimizer, **_):
            spent = (time.process_time() - began) / seconds
            control.should_training_stop = spent >= 1
            for group in optimizer.param_groups:
                group["lr"] = rate * min((state.global_step + 1) / 5, 1 - 0.9 * spent)

    def value(completions, place, **_):
        return [score.value for score in problem.judge([rows[n] for n in place], completions)]

    options = trl.GRPOConfig(
        folder,
        num_generations=GROUP,
        per_device_train_batch_size=GROUP * PROMPTS,
        max_completion_length=generator.longest,
        max_steps=10**6,
        seed=seed,
        disable_dropout=True,
        gradient_checkpointing=False,
        bf16=False,
        use_cpu=model.placement.device.type == "cpu",
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    model.network.config.dropout_rate = 0.0
    prompts = Dataset.from_list([{"prompt": row.prompt, "place": n} for n, row in enumerate(rows)])
    tokenizer, began = generator.tokens.tokenizer, time.process_time()
    with mock.patch("trl.trainer.grpo_trainer.add_fused_lm_head"):
        trainer = Trainer(model.network, value, options, prompts, None, tokenizer)
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.add_callback(Clock())
    trainer.train()
    model.save(Path(folder))
    return trainer.state.global_step


def evaluate(generator, problem, rows, temperature):
    """Its greedy draft, then resampling for the corrector's rounds."""
    settings = generator.settings
    drafts = judged(problem, rows, drafts_for(rows, range(len(rows)), lambda: generator))
    trajectories = [
        Trajectory.begin(row, draft, settings.loop.seed)
        for row, draft in zip(rows, drafts, strict=True)
    ]
    tools = Tools(problem, None, lambda: generator, temperature)
    rounds = repair(trajectories, Policy(["resampling"], tools))

    def figures(attempts):
        texts = [each.text for each in attempts]
        values = [(str(n), each.score.value or 0.0) for n, each in enumerate(attempts)]
        value, interval = mean_with_interval(values)
        scores = {"value": value, "interval": interval, "examples": texts[:3]}
        return (
            scores
            | {"bleu": bleu(texts, [row.references for row in rows])}
            | (problem.metrics(rows, texts))
        )

    return {
        "temperature": temperature,
        "draft": figures(drafts),
        "resampling": figures([each.answer for each in trajectories]),
        "calls_after_draft": sum(costs["generator_calls"] for costs in rounds),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--seconds", type=float, required=True, help="of CPU time, on all cores")
    parser.add_argument("--rates", type=float, nargs="+", default=[1e-4], help="to choose among")
    parser.add_argument("--json", action="store_true", help="the output is JSON either way")
    given = parser.parse_args()
    problem = selfcorrect.load(given.run).problem
    settings = problem.settings
    splits = training_splits(problem)
    training, validation = splits["train"], splits["validation"]
    with tempfile.TemporaryDirectory() as scratch:
        trials = []
        for rate in given.rates:
            folder, tuned = f"{scratch}/{rate}", build_generator(settings)
            steps = tune(tuned, problem, training, given.seconds, rate, folder)
            tuned = build_generator(settings.replace("generator", model=folder, revision=None))
            found = max(
                (evaluate(tuned, problem, validation, t) for t in settings.evaluation.temperatures),
                key=lambda figures: figures["resampling"]["value"],
            )
            trials.append((tuned, {"rate": rate, "steps": steps, **found}))
        best, chosen = max(trials, key=lambda trial: trial[1]["resampling"]["value"])
        rows = read_split(settings.problem.test, problem)
        test = {"rate": chosen["rate"], **evaluate(best, problem, rows, chosen["temperature"])}
    print(json.dumps({"validation": [figures for _, figures in trials], "test": test}, indent=1))


if __name__ == "__main__":
    main()
