"""Long drafts that fail, one at a time: `patch` and `causal` against a rewrite by their peers.

The peers run the causal corrector's own weights, greedily and in float32.
"""

import argparse
import json
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import mean

from peers import interleaved

# isort: split
from latency import similarity
from llama_cpp import NGRAM, llama_cpp
from workload import Workload

import selfcorrect
from sc_core.base.digests import digest
from sc_core.data.records import Decoding, Request, prompt_text
from sc_core.models.decoding.search import decode

#: No system may write more than this many tokens beyond the draft's length.
SPARE = 32
#: `patch` with no fluency model, and a narrow search.
LEAN = {"inference.fluency_model": "", "inference.checks": 16, "corrector.options.spans": 6}


def failing(patch, causal, given):
    """Rows and their starts, in the order of a hash. The first is for warming up."""
    lines = sorted(given.file.read_text(encoding="utf-8").splitlines(), key=digest)
    for row in (patch.read_row(json.loads(line)) for line in lines):
        if given.tokens[0] <= len(causal.tokens.encode(row.draft)) <= given.tokens[1]:
            (score,) = patch.problem.judge([row], [row.draft])
            ask = Request(prompt_text(row.prompt), row.draft, score.feedback)
            ids, _ = causal.encode_input(ask.prompt, ask.text, ask.feedback)
            if ids and score.value is not None and not score.reaches(patch.problem.target):
                yield row, causal.start(ids, ask, Decoding())


def rewriters(causal, folder, threads, stack):
    causal.export(folder)
    model = causal.model
    work = Workload(model, folder, [], [], 0)
    network, direct = work.peer(), work.ctranslate2(int8=False)
    plain, ngram = (stack.enter_context(llama_cpp(folder, threads, *f)) for f in ((), NGRAM))

    def limited(write):
        def call(item):
            work.limit = len(item[1].draft) + SPARE
            return write(item[1])

        return call

    return {
        "causal": limited(lambda start: decode(model, [start], Decoding(), work.limit)[0].ids),
        "generate": limited(lambda start: work.generate(network, [start.input])[0]),
        "ctranslate2": limited(lambda start: direct([start.input])[0]),
        "llama_cpp": limited(lambda start: plain(start.input, work.limit)),
        "llama_cpp_ngram": limited(lambda start: ngram(start.input, work.limit)),
    }


def quality(problem, rows, texts):
    scores, both = problem.judge(rows, texts), list(zip(rows, texts, strict=True))
    return {
        "edited": sum(row.draft != text for row, text in both),
        "similarity": round(mean(similarity(r.draft.split(), t.split()) for r, t in both), 3),
        "value": round(mean(score.value or 0 for score in scores), 3),
        "pass": sum(score.reaches(problem.target) for score in scores),
    }


def measure(given):
    place = {"compute.threads": given.threads, "compute.precision": "float32"}
    place |= {"inference.min_right": 0, "inference.policy": ["correct"]}
    patch, causal = selfcorrect.load(given.patch, place), selfcorrect.load(given.causal, place)
    problem, tokens = patch.problem, causal.corrector.tokens
    found = failing(patch, causal.corrector, given)
    warm_up, *items = (item for _, item in zip(range(given.rows + 1), found, strict=False))
    rows = [row for row, _ in items]

    def tenfold(item):
        return patch.correct_rows([replace(item[0], draft="\n\n".join([item[0].draft] * 10))])[0]

    systems = {"patch": lambda item: patch.correct_rows([item[0]])[0], "patch_tenfold": tenfold}
    lean = selfcorrect.load(given.patch, place | LEAN)
    systems["patch_lean"] = lambda item: lean.correct_rows([item[0]])[0]
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        systems |= rewriters(causal.corrector, Path(scratch), given.threads, stack)
        seconds, outputs = interleaved(systems, items, 1, warm_up)
    peers = ["generate", "ctranslate2", "llama_cpp", "llama_cpp_ngram"]
    return {
        "drafts": len(items),
        "draft_tokens": round(mean(len(start.draft) - 1 for _, start in items)),
        "input_tokens": round(mean(len(start.input) for _, start in items)),
        "milliseconds": {name: round(1000 * s / len(items)) for name, s in seconds.items()},
        **{
            f"times_{ours}": {name: round(seconds[name] / seconds[ours], 2) for name in others}
            for ours, others in (
                ("patch", [*peers, "patch_tenfold"]),
                ("patch_lean", peers),
                ("causal", peers),
            )
        },
        "same_as_causal": {
            name: sum(a == b for a, b in zip(outputs[name], outputs["causal"], strict=True))
            for name in peers
        },
        "of_drafts": quality(problem, rows, [row.draft for row in rows]),
        **{
            f"of_{name}": quality(problem, rows, [made.text for made in outputs[name]])
            for name in ("patch", "patch_lean")
        },
        "of_causal": quality(problem, rows, list(map(tokens.decode, outputs["causal"]))),
        "tenfold_that_fail": sum(
            made.text != made.draft or bool(made.declined) for made in outputs["patch_tenfold"]
        ),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patch", type=Path, help="a run with a patch corrector")
    parser.add_argument("causal", type=Path, help="a run with a SmolLM2 corrector")
    parser.add_argument("file", type=Path, help="JSON lines of logged rows")
    parser.add_argument("--rows", type=int, default=50)
    parser.add_argument("--tokens", type=int, nargs=2, default=(100, 200), help="a draft's length")
    parser.add_argument("--threads", type=int, default=2)
    print(json.dumps(measure(parser.parse_args()), indent=1))
