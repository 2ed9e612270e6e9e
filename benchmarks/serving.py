"""Throughput of `selfcorrect serve` for one client and for many, and whether their answers agree.

python benchmarks/serving.py RUN ROWS.jsonl
"""

import argparse
import json
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any


def ask(url: str, rows: list[dict[str, Any]], clients: int) -> tuple[list[Any], float]:
    def one(row: dict[str, Any]) -> Any:
        with urllib.request.urlopen(f"{url}/v1/correct", json.dumps(row).encode(), 600) as answer:
            return json.load(answer)

    began = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        answers = list(pool.map(one, rows))
    return answers, len(rows) / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("rows", type=Path)
    parser.add_argument("--requests", type=int, default=224)
    parser.add_argument("--clients", type=int, default=32)
    options = parser.parse_args()
    lines = options.rows.read_text().splitlines()
    spread = lines[:: max(1, len(lines) // options.requests)][: options.requests]
    rows = [{**json.loads(line), "id": number} for number, line in enumerate(spread)]
    command = [sys.executable, "-m", "selfcorrect", "serve", options.run, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            url = next(line for line in server.stderr if line.startswith("Serving on")).split()[-1]
            ask(url, rows[:4], 4)
            alone, slow = ask(url, rows, 1)
            together, fast = ask(url, rows, options.clients)
        finally:
            server.terminate()
    result = {
        "requests": len(rows),
        "corrected": sum(answer["rounds"] > 0 for answer in alone),
        "own_answers": sum(a["id"] == row["id"] for a, row in zip(together, rows, strict=True)),
        "same_as_alone": sum(a == b for a, b in zip(alone, together, strict=True)),
        "one_client_per_second": slow,
        "many_clients_per_second": fast,
        "speed_up": fast / slow,
    }
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
