"""Time and peak memory of drawing pairs from a synthetic pool.

    python benchmarks/pool.py                                  # the paper's size
    python benchmarks/pool.py --prompts 850000 --cap-gb 4
    python benchmarks/pool.py --prompts 1 --hypotheses 50000

Texts have 8 to 16 words and values are all different, which gives the most pairs. The draw runs in
a process of its own, so writing the pool counts for neither time nor memory.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sc_core.settings.sections import ComputeSettings, LoopSettings
from sc_storage.pool.tables import schema


def write_pool(folder: Path, prompts: int, hypotheses: int) -> None:
    rng, size = np.random.default_rng(0), LoopSettings().shard_size
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = pa.array(["".join(rng.choice(letters, rng.integers(2, 8))) for _ in range(20_000)])
    for first in range(0, prompts, size):
        owners = np.repeat(np.arange(first, min(first + size, prompts)), hypotheses)
        lengths = rng.integers(8, 17, len(owners))
        # A prompt's texts share a vocabulary of 40 words, so that they resemble each other.
        picks = (np.repeat(owners, lengths) * 7 + rng.integers(40, size=lengths.sum())) % len(words)
        offsets = np.concatenate([[0], lengths.cumsum()]).astype("int32")
        columns = {
            "hypothesis_id": pa.array(
                np.frombuffer(rng.bytes(8 * len(owners)).hex().encode(), "S16")
            ),
            "prompt_id": pc.binary_join_element_wise("train/", pa.array(owners).cast("string"), ""),
            "text": pc.binary_join_element_wise(
                pc.binary_join(pa.ListArray.from_arrays(offsets, words.take(picks)), " "), ".", ""
            ),
            "value": pa.array(rng.random(len(owners))),
            "feedback": pa.repeat("add a word", len(owners)),
            "source": pa.repeat("generator", len(owners)),
        }
        shape = schema("hypotheses")
        arrays = [
            columns.get(field.name, pa.nulls(len(owners))).cast(field.type) for field in shape
        ]
        pq.write_table(
            pa.table(arrays, schema=shape), folder / f"{first:09d}.parquet", compression="zstd"
        )


def draw(folder: Path, pairs: int) -> None:
    from sc_core.pairs.sources import Siblings
    from sc_storage.pool.database import connect
    from sc_storage.pool.sampling import Sampler

    began, loop = time.perf_counter(), LoopSettings(steps=pairs, batch_size=1, keep_share=0.0)
    with connect(ComputeSettings().sql_memory) as database:
        shards = [[file] for file in sorted(folder.iterdir())]
        sample = Sampler(database, shards, loop, 1, 1.0).draw([Siblings()])
    subset = sum(pair.subset for pair in sample.pairs)
    print(
        json.dumps(
            {
                "pairs": len(sample.pairs),
                "from_a_subset": subset,
                "seconds": time.perf_counter() - began,
            }
        )
    )


def measure(folder: str, pairs: int, cap_gb: float) -> dict[str, float]:
    import psutil

    command, peak = [sys.executable, __file__, "--draw-from", folder, "--pairs", str(pairs)], 0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        process = psutil.Process(child.pid)
        while child.poll() is None:
            if (peak := max(peak, process.memory_info().rss)) > cap_gb * 1e9:
                child.kill()
                sys.exit(f"The draw passed the cap of {cap_gb} GB.")
            time.sleep(0.02)
        assert child.stdout and child.returncode == 0
        return {**json.load(child.stdout), "peak_gb": peak / 1e9}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, default=85_000)
    parser.add_argument("--hypotheses", type=int, default=100, help="per prompt")
    parser.add_argument("--pairs", type=int, default=64_000)
    parser.add_argument("--cap-gb", type=float, default=4.0, help="fail past this resident memory")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--draw-from", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.draw_from:
        return draw(options.draw_from, options.pairs)
    with tempfile.TemporaryDirectory() as folder:
        write_pool(Path(folder), options.prompts, options.hypotheses)
        result = {"prompts": options.prompts, "hypotheses": options.hypotheses}
        result |= measure(folder, options.pairs, options.cap_gb)
    print(
        json.dumps(result) if options.json else "\n".join(f"{k}: {v:g}" for k, v in result.items())
    )


if __name__ == "__main__":
    main()
