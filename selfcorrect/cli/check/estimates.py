"""A run's time and requests, from what `check` measured on a few texts."""

from collections.abc import Iterator
from dataclasses import dataclass

from sc_core.base.progress import clock
from sc_core.data.records import Row
from sc_core.generators import generator_kind
from sc_core.settings.sections import Settings


@dataclass
class Measured:
    """Seconds for one text, or one pair, and the share of texts that fall short."""

    generate: float = 0.0
    score: float = 0.0
    learn: float = 0.0
    correct: float = 0.0
    short: float = 1.0


def estimates(
    settings: Settings,
    training: list[Row],
    validation: list[Row],
    test: list[Row],
    measured: Measured,
) -> Iterator[str]:
    loop, evaluation = settings.loop, settings.evaluation
    rounds = settings.inference.rounds * measured.short
    baselines = 1 + evaluation.reask
    later = (loop.iterations - 1) * (loop.explore != "none")
    pooled = sum(row.draft is None for row in training)
    fresh = later * pooled * (loop.explore == "fresh")
    held_out = evaluation.samples * len(validation)
    tuning = held_out * (1 + baselines * rounds * len(evaluation.temperatures))
    generated = pooled * loop.samples + fresh * loop.explore_drafts + tuning
    corrected: float = later * len(training) * loop.explore_drafts * loop.explore_samples
    corrected += loop.iterations * held_out * rounds
    parts = {
        "generating": generated * measured.generate,
        "scoring": (generated + corrected) * measured.score,
        "learning": (loop.iterations * loop.steps + settings.generator.finetune_steps)
        * loop.batch_size
        * measured.learn,
        "correcting": corrected * measured.correct,
    }
    yield time_to_train(parts)
    if generator_kind(settings) == "server":
        testing = evaluation.samples * len(test) * (1 + baselines * rounds)
        yield (
            f"API requests to train: about {pooled + fresh + tuning:,.0f}, or {generated:,.0f} "
            f"if the server ignores `n`. To evaluate: about {testing:,.0f} more. "
            "Repeated texts add to both."
        )
    else:
        yield "API requests: none to a generator."
    yield from judge_requests(settings, generated + corrected)


def retry_requests(settings: Settings, validation: int, test: int) -> str:
    """Where every row has a draft, only the baselines ask, for so many failing held-out drafts."""
    if generator_kind(settings) != "server":
        return "API requests: none to a generator."
    evaluation, inference = settings.evaluation, settings.inference
    baselines = 1 + evaluation.reask
    per_draft = baselines * inference.rounds * inference.calls
    tuning = validation * per_draft * len(evaluation.temperatures)
    return (
        f"API requests to train: up to about {tuning:,}, to measure retries on the failing "
        f"validation drafts. To evaluate: up to about {test * per_draft:,} more."
    )


def time_to_train(seconds: dict[str, float]) -> str:
    shown = ", ".join(f"{name} {clock(time)}" for name, time in seconds.items())
    return f"Time to train: roughly {clock(sum(seconds.values()))} ({shown})."


def judge_requests(settings: Settings, texts: float) -> Iterator[str]:
    critic, terms = settings.problem.critic, [p.model_dump() for p in settings.problem.values]
    asked = sum(term["use"] == "judge" and bool(term.get("base_url")) for term in terms)
    if asked := asked + bool(critic and critic.base_url):
        yield (
            f"API requests to a judge or a critic: about {asked * texts:,.0f} "
            "at most. They count towards generator.max_requests."
        )
