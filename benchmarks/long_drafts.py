"""Failing drafts, one at a time: `patch`, and a whole rewrite on our engine and on its peers.

    python benchmarks/long_drafts.py RUN TEST.jsonl --causal FOLDER
    python benchmarks/long_drafts.py RUN TEST.jsonl --prompted MODEL --only llama_Q8_0

RUN has a `patch` corrector. All rewrites are greedy, from the same weights and input tokens.
"""

import argparse
import json
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import mean

from peers import interleaved, plain_network

# isort: split
import ctranslate2
import numpy as np
import rewriters
import torch
from llama_cpp_peer import NGRAM, build_flags, llama_cpp, write_models
from openvino_peer import OpenVinoModel

import selfcorrect
from sc_core.base.digests import digest
from sc_core.data.records import Decoding, Request, prompt_text
from sc_core.generators.bulk import converted
from sc_core.models.decoding.search import decode

CAUSAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: No system may write more than this many tokens beyond the draft's length.
SPARE = 32
LLAMAS = [f"llama_{kind}{ngram}" for kind in ("Q8_0", "float32") for ngram in ("", "_ngram")]
PEERS = ["generate", *LLAMAS, "ctranslate2_int8", "openvino_int8"]


def failing(patch, rewriter, given):
    """Rows with their requests and starts, in the order of a hash. The first is for warming up."""
    lines = sorted(given.file.read_text(encoding="utf-8").splitlines(), key=digest)
    for row in (patch.read_row(json.loads(line)) for line in lines):
        if given.tokens[0] <= len(rewriter.model.tokens.encode(row.draft)) <= given.tokens[1]:
            (score,) = patch.problem.judge([row], [row.draft])
            if score.value is not None and not score.reaches(patch.problem.target):
                request = Request(prompt_text(row.prompt), row.draft, score.feedback)
                yield row, request, rewriter.start(request)


def speculating(model):
    return lambda start, limit: decode(model, [start], Decoding(), limit)[0].ids


def by_generate(rewriter):
    network, ends = plain_network(rewriter.folder, torch.device("cpu")), rewriter.model.tokens.ends

    def write(start, limit):
        options = {"max_new_tokens": limit, "do_sample": False, "eos_token_id": ends}
        made = network.generate(torch.tensor([start.input]), **options)[0, len(start.input) :]
        return [token for token in made.tolist() if token not in ends]

    return write


def by_ctranslate2(rewriter, threads):
    """It has no way to check a draft against its cache."""
    files, tokens = str(converted(rewriter.folder)), rewriter.model.tokens
    engine = ctranslate2.Generator(files, compute_type="int8", intra_threads=threads)

    def write(start, limit):
        pieces = tokens.tokenizer.convert_ids_to_tokens(start.input)
        options = {"max_length": limit, "end_token": tokens.ends, "include_prompt_in_result": False}
        return engine.generate_batch([pieces], **options)[0].sequences_ids[0]

    return write


def writers(rewriter, given, scratch, stack):
    """By name: a function from a start and a limit to the new ids."""
    found = {"ours": speculating(rewriter.model)}
    if "generate" in given.only:
        found["generate"] = by_generate(rewriter)
    if llamas := [name for name in LLAMAS if name in given.only]:
        models = write_models(rewriter.folder, scratch)
        print("llama.cpp was built with:", *build_flags(models["Q8_0"]))
        for name in llamas:
            model = models[name.removeprefix("llama_").removesuffix("_ngram")]
            flags = NGRAM if name.endswith("_ngram") else ()
            write = stack.enter_context(llama_cpp(model, given.threads, *flags))
            found[name] = lambda start, limit, write=write: write(start.input, limit)
    if "ctranslate2_int8" in given.only:
        found["ctranslate2_int8"] = by_ctranslate2(rewriter, given.threads)
    if "openvino_int8" in given.only:
        network = plain_network(rewriter.folder, torch.device("cpu"))
        found["openvino_int8"] = speculating(OpenVinoModel(rewriter.model, network, scratch))
    return found


def measure(given):
    compute = {"threads": given.threads, "device": "cpu"}
    alone = {"inference.min_right": 0, "inference.policy": ["correct"]}
    patch = selfcorrect.load(given.run, alone | {f"compute.{k}": v for k, v in compute.items()})
    if given.prompted:
        rewriter = rewriters.prompted(given.prompted, compute)
    else:
        rewriter = rewriters.causal(CAUSAL_MODEL, given.run, compute, given.causal)
    found = failing(patch, rewriter, given)
    warm_up, *items = (item for _, item in zip(range(given.rows + 1), found, strict=False))
    rows, _, starts = zip(*items, strict=True)

    def timed(write):
        def rewrite(item):
            _, request, start = item
            return rewriter.text(write(start, len(start.draft) + SPARE), request)

        return rewrite

    systems = {"patch": lambda item: patch.correct_rows([item[0]])[0].text}
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        for name, write in writers(rewriter, given, Path(scratch), stack).items():
            systems[name] = timed(write)
        each = {name: [] for name in systems}
        seconds, texts = interleaved(systems, items, 1, warm_up, each)

    print(f"{len(items)} drafts of {mean(len(s.draft) - 1 for s in starts):.0f} tokens, ", end="")
    print(f"in inputs of {mean(len(s.input) for s in starts):.0f}; threads: {given.threads}")
    print(f"{'':22}mean ms  p95 ms  /patch  /ours  pass  as ours  as draft  length")
    for name in systems:
        scores = patch.problem.judge(rows, texts[name])
        passing = sum(score.reaches(patch.problem.target) for score in scores)
        same = sum(a == b for a, b in zip(texts[name], texts["ours"], strict=True))
        unchanged = sum(text == row.draft for text, row in zip(texts[name], rows, strict=True))
        length = sum(map(len, texts[name])) / sum(len(row.draft) for row in rows)
        print(
            f"{name:22}{1000 * mean(each[name]):7.0f}{1000 * np.quantile(each[name], 0.95):8.0f}"
            f"{seconds[name] / seconds['patch']:8.2f}{seconds[name] / seconds['ours']:7.2f}"
            f"{passing:6}{same:9}{unchanged:10}{length:8.2f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("file", type=Path, help="JSON lines of logged rows")
    kinds = parser.add_mutually_exclusive_group(required=True)
    kinds.add_argument("--causal", type=Path, metavar="FOLDER", help="where it is kept, once tuned")
    kinds.add_argument("--prompted", metavar="MODEL", help="a SmolLM2 instruction model")
    parser.add_argument("--only", nargs="*", choices=PEERS, default=PEERS, help="these peers")
    parser.add_argument("--rows", type=int, default=50)
    parser.add_argument("--tokens", type=int, nargs=2, default=(100, 150), help="a draft's length")
    parser.add_argument("--threads", type=int, default=1)
    measure(parser.parse_args())
