"""Ask a model for the edits to long IFEval drafts that fail, and for a whole retry of the same.

python benchmarks/logs/edits.py DATA_DIR MODEL BASE_URL OUTPUTS.jsonl [--split test] [--drafts 30]
"""

import argparse
from dataclasses import asdict
from pathlib import Path

from logs import EXAMPLES, failing_by_hash, read_lines, run, write_lines

import selfcorrect
from sc_core.data.records import Completion
from sc_core.evaluation.trials import Result, Trials
from selfcorrect.api.loaded import begin

FEWEST_WORDS = 200
#: Room for the longest answer that a prompt asks for.
MAX_NEW_TOKENS = 1500


def describe(name: str, results: list[Result]) -> str:
    passing = sum(each.value >= 1 for each in results)
    return (
        f"{name}: {passing} of {len(results)} pass, with {sum(r.calls for r in results)} calls, "
        f"{sum(r.input_tokens for r in results)} input and "
        f"{sum(r.output_tokens for r in results)} output tokens"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model")
    parser.add_argument("base_url")
    parser.add_argument("outputs", type=Path)
    parser.add_argument("--split", choices=("test", "train"), default="test")
    parser.add_argument("--drafts", type=int, default=30)
    arguments = parser.parse_args()
    generator = {
        "generator.model": arguments.model,
        "generator.base_url": arguments.base_url,
        "generator.max_new_tokens": MAX_NEW_TOKENS,
    }
    loaded = selfcorrect.load(EXAMPLES / "ifeval.toml", generator)
    rows = read_lines(arguments.folder / f"{arguments.split}.jsonl")
    long = [row for row in rows if len(row["draft"].split()) >= FEWEST_WORDS]
    drawn = failing_by_hash(loaded.problem, long)[: arguments.drafts]
    edited, whole = [], []
    for row in drawn:  # Both requests of a draft begin alike, which a server may keep.
        draft = Completion(row["draft"], calls=0)
        trials = Trials(begin([loaded.read_row(row)], [draft], loaded.policy), loaded.policy)
        edited += trials.results(("edit",))
        whole += trials.results(("reask",))
        print(row["id"], edited[-1], whole[-1], flush=True)
    print(describe("A whole retry", whole))
    print(describe("Edits, then a whole retry", edited))
    print(describe("Of those, the edits that were enough", [r for r in edited if r.calls == 1]))
    outputs = [
        {"id": row["id"], "system": row["system"], "edit": asdict(ours), "reask": asdict(retry)}
        for row, ours, retry in zip(drawn, edited, whole, strict=True)
    ]
    write_lines(arguments.outputs, outputs)


if __name__ == "__main__":
    run(main)
