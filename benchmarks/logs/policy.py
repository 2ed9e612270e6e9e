"""The whole policy on Spider's failing drafts that have a recorded retry.

    python benchmarks/logs/policy.py DATA_DIR WORK_DIR

It trains with labels from the train half's gold queries, chooses `inference.min_right` on that
half's held-out drafts, and then takes the test half through the repair loop.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

from execution import Databases
from logs import EXAMPLES, Case, Half, count, key_of, read_lines, run, write_lines
from measure import show

import selfcorrect
from sc_core.data.records import Completion
from sc_core.evaluation.cases import RETRY
from sc_core.repair.policy import CORRECT, all_steps
from sc_core.repair.tools import Tools
from sc_core.repair.trust import Trust
from sc_storage.pool.manifest import Manifest
from sc_storage.run.evidence import RunEvidence
from selfcorrect.api.loaded import begin, finish

BARS = (0.0, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
#: The bar is the one with the most right answers, of those with at most so many wrong ones for
#: each of the retry's. If none has so few, it is the one with the most right less wrong.
WRONG_ALLOWED = 1.125


def train(data: Path, work: Path) -> Path:
    hidden = {key_of(each): each for each in read_lines(data / "measuring.jsonl")}
    rows = []
    for row in read_lines(data / "train.jsonl"):
        known = hidden[key_of(row)]
        rows.append(row | {"gold": known["gold"], "retries": known.get("retries", [])})
        rows[-1]["databases"] = str(data)
    write_lines(work / "train.jsonl", rows)
    overrides = {
        "problem.train": str(work / "train.jsonl"),
        "problem.test": str(data / "test.jsonl"),
        "evaluation.right": f"{Path(__file__).resolve().with_name('execution.py')}:right",
        "loop.iterations": 1,
        "compute.threads": 1,
    }
    selfcorrect.train(EXAMPLES / "spider.toml", run=work / "run", overrides=overrides)
    return work / "run"


def candidates(evidence: RunEvidence) -> dict[str, Trust]:
    """The rules are alone where the corrector is not promoted."""
    found = {}
    for bar in BARS:
        trust = evidence.evidence(evidence.manifest.best).trust(bar)
        found[f"min_right = {bar:g}, rules alone"] = trust.without(CORRECT)
        found[f"min_right = {bar:g}"] = trust
    return found


def choose(evidence: RunEvidence) -> str:
    cases = evidence.cases(evidence.manifest.best)
    assert cases
    retried = [case for case in cases.cases if RETRY in case.answers]

    def tally(steps: list[str], trust: Trust) -> tuple[int, int, int]:
        results = [cases.result(case, steps, trust) for case in retried]
        states = Counter(each.state for each in results)
        return states["right"], states["wrong"], sum(each.calls for each in results)

    retry = tally([RETRY], Trust())
    tallies = {name: tally(evidence.steps, trust) for name, trust in candidates(evidence).items()}
    rows = [[name, *counts] for name, counts in ({"the retry alone": retry} | tallies).items()]
    title = f"{len(retried)} held-out drafts of the train half"
    show(title, ["", "right", "wrong", "retries"], rows)

    def merit(name: str) -> tuple[bool, int, int, int]:
        right, wrong, calls = tallies[name]
        is_allowed = wrong <= WRONG_ALLOWED * retry[1] and calls < retry[2]
        return is_allowed, right if is_allowed else right - wrong, -wrong, -calls

    return max(reversed(tallies), key=merit)


def measure(half: Half, folder: Path, trusts: dict[str, Trust]) -> None:
    databases, loaded = Databases(half.folder), selfcorrect.load(folder)
    failing = half.failing(list(half.cases.values()))
    cases = [case for case in failing if case.retries and databases.can_judge(case)]

    def row(name: str, texts: list[str], calls: int) -> list[object]:
        def is_right(case: Case, text: str, passes: bool) -> bool:
            return passes and databases.is_right(case, text)

        passing = half.passes(cases, texts)
        right = list(map(is_right, cases, texts, passing))
        wrong = [passes and not ok for passes, ok in zip(passing, right, strict=True)]
        return [name, count(cases, right), count(cases, wrong), sum(~passing), calls]

    rows = [row("the retry alone", [case.retries[0] for case in cases], len(cases))]
    for name, trust in trusts.items():
        # With no generator, the loop takes each retry from the log.
        tools = Tools(loaded.problem, loaded.corrector)
        steps = all_steps(["correct", "reask"])
        policy = replace(loaded.policy, steps=steps, tools=tools, trust=trust)
        drafts = [Completion(case.draft, calls=0) for case in cases]
        trajectories = begin([case.row for case in cases], drafts, policy)
        calls = finish(trajectories, policy)["generator_calls"]
        rows.append(row(name, [each.answer.text for each in trajectories], calls))
    header = ["", "right", "wrong", "still failing", "retries"]
    show(f"{len(cases)} failing drafts of the test half", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="what `selfcorrect data spider` wrote")
    parser.add_argument("work", type=Path, help="a folder for the labelled rows and the run")
    parser.add_argument("--train-only", action="store_true", help="leave the test half unread")
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    folder = train(data, arguments.work.resolve())
    evidence = RunEvidence(folder, Manifest.read(folder))
    chosen = choose(evidence)
    print(f"\nChosen: {chosen}")
    if not arguments.train_only:
        default = evidence.trust(evidence.manifest.best)
        trusts = {"default settings": default, chosen: candidates(evidence)[chosen]}
        trusts["every repair delivered"] = Trust()
        measure(Half("spider", data, "test"), folder, trusts)


if __name__ == "__main__":
    run(main)
