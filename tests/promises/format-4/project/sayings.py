"""A log with three kinds of fault, a checker and a corrector that need no model.

A padded draft has an exact repair. The corrector's repair of a shouted one is always right, and
that of a question half of the time. This file is also the project's own `sayings.py`.
"""

import json
import shutil
from pathlib import Path

import selfcorrect

FAULTS = ["shouted", None, "question", None, "padded"]


def wanted(prompt):
    prompt = prompt if isinstance(prompt, str) else prompt[0]["content"]
    return prompt.removeprefix("Say: ") + "."


def score(text):
    if text != text.strip():
        return {"score": 0, "feedback": "take off the spaces", "fix": text.strip()}
    if text.isupper():
        return 0, "do not shout"
    if text.endswith("?"):
        return 0, "do not ask"
    return 1


def right(prompt, text):
    return text == wanted(prompt)


def rows(count=200, first=0):
    made = []
    for number in range(first, first + count):
        prompt = f"Say: the red box is on shelf {number}"
        fault, text = FAULTS[number % len(FAULTS)], wanted(prompt)
        question = (text.replace("red", "blue") if number % 2 else text).replace(".", "?")
        draft = {"shouted": text.upper(), "question": question, "padded": f" {text} "}
        made.append({"id": number, "prompt": prompt, "draft": draft.get(fault, text)})
    return made


class Tidy(selfcorrect.Corrector):
    def __init__(self, settings):
        super().__init__(settings)
        self.prompts = set()

    def learn(self, batch, rate_factor, seed):
        self.prompts |= {example.prompt for example in batch}
        return selfcorrect.Step(1.0)

    def correct(self, requests, decoding):
        return [selfcorrect.Completion(self.repair(request)) for request in requests]

    def repair(self, request):
        return request.text.lower().replace("?", ".")

    def save(self, folder):
        Path(folder, "prompts.json").write_text(json.dumps(sorted(self.prompts)))

    def load(self, folder):
        self.prompts = set(json.loads(Path(folder, "prompts.json").read_text()))


class ByHeart(Tidy):
    """Right on the prompts that it learned from, and on no others."""

    def repair(self, request):
        known = request.prompt in self.prompts
        return wanted(request.prompt) if known else super().repair(request).replace("red", "old")


class Obedient(selfcorrect.Generator):
    """Its retries are always right."""

    def generate(self, prompts, decoding, samples, seeds):
        return [[selfcorrect.Completion(wanted(prompt))] * samples for prompt in prompts]


def project_in(folder, changes=None, log=None):
    from support.notices import LogProject

    settings = {
        "problem.values": None,
        "problem.value": "sayings.py:score",
        "problem.target": 1,
        "corrector.kind": "sayings.py:Tidy",
        "corrector.model": None,
        "loop.logs": True,
        "loop.iterations": 1,
        "loop.spoiled": 40,
        "loop.steps": 4,
        "loop.shard_size": 256,
    }
    # References give the failing drafts their pairs.
    log = [row | {"references": [wanted(row["prompt"])]} for row in log or rows()]
    project = LogProject(folder / "project", None, settings | (changes or {}), log)
    shutil.copy(__file__, project.folder)
    return project
