"""Run a night's iteration many times on a growing log, and count its tasks and new files."""

import argparse
import json
import tempfile
import time
from pathlib import Path

#: A corrector with no model, so that the pipeline's own work is what is measured.
PLUGINS = """
import selfcorrect

def score(prompt, text):
    return (0.0, "It is shouted.") if text.isupper() else (1.0, None)

class Hush(selfcorrect.Corrector):
    def learn(self, batch, rate_factor, seed):
        return selfcorrect.Step(0.0)

    def correct(self, requests, decoding):
        return [selfcorrect.Completion(request.text.lower()) for request in requests]

    def save(self, folder):
        (folder / "nothing.json").write_text("{}")

    def load(self, folder):
        pass
"""
SETTINGS = """
problem = { value = "plugins.py:score", train = "log.jsonl" }
corrector = { kind = "plugins.py:Hush" }
loop = { steps = 4, spoiled = 200 }
inference = { fluency_model = "" }
"""


def logged_row(number):
    text = f"your order of {number} plates is on its way."
    draft = text.upper() if number % 3 == 0 else text
    return {"id": number, "prompt": f"Where are my {number} plates?", "draft": draft, "retry": text}


def run_nights(folder, nights, rows):
    from sc_flows.loop import iterate
    from sc_storage.ledger.history import Ledger
    from sc_storage.ledger.tables import attempts
    from sc_storage.pool.manifest import Manifest

    (folder / "plugins.py").write_text(PLUGINS)
    (folder / "settings.toml").write_text(SETTINGS)
    run = folder / "run"
    before = {"tasks": 0, "files": 0}
    for night in range(nights):
        with (folder / "log.jsonl").open("a") as log:
            for number in range(night * rows, (night + 1) * rows):
                print(json.dumps(logged_row(number)), file=log)
        began = time.perf_counter()
        iterate(str(run), str(folder / "settings.toml"))
        seconds = round(time.perf_counter() - began, 1)
        after = {
            "tasks": len(Ledger(run, Manifest.read(run).run_id, None).rows(attempts)),
            "files": sum(path.is_file() for path in run.rglob("*")),
        }
        added = {name: after[name] - before[name] for name in after}
        print(json.dumps({"night": night + 1, **added, "seconds": seconds}), flush=True)
        before = after


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=30)
    parser.add_argument("--rows", type=int, default=50, help="new rows a night")
    given = parser.parse_args()
    from sc_flows.private_server import prefect_api

    with prefect_api(), tempfile.TemporaryDirectory() as folder:
        run_nights(Path(folder), given.nights, given.rows)


if __name__ == "__main__":
    main()
