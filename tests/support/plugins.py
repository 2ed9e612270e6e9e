"""A user's own generator and corrector. They need no torch, which keeps flow tests quick."""

import json
import os
import random
import signal
from pathlib import Path

import selfcorrect


def note(settings, event):
    """Log the event, and fail at it if the project's `faults` folder asks for that."""
    with settings.path("events.log").open("a") as log:
        print(event, os.getpid(), file=log)
    fault = settings.path("faults") / event
    if fault.exists():
        skips, kind = fault.read_text().split()
        if int(skips):
            fault.write_text(f"{int(skips) - 1} {kind}")
            return
        fault.unlink()
        if kind in ("SIGKILL", "SIGINT"):
            os.kill(os.getpid(), getattr(signal, kind))
        raise {
            "transient": selfcorrect.TransientError("the line is busy"),
            "lasting": selfcorrect.SelfcorrectError("the plug is out"),
            "full": OSError(28, "No space left on device"),
        }[kind]


def asked_words(prompt):
    prompt = prompt if isinstance(prompt, str) else prompt[0]["content"]
    return prompt.removeprefix("Say: ").split(", ")


class Forgetful(selfcorrect.Generator):
    """Says each word by chance; its draft is the first word alone."""

    def __init__(self, settings):
        super().__init__(settings)
        note(settings, "load-generator")

    def generate(self, prompts, decoding, samples, seeds):
        note(self.settings, "generate")
        drafts = []
        for prompt, seed in zip(prompts, seeds, strict=True):
            rng, words = random.Random(seed), asked_words(prompt)
            said = [[w for w in words if rng.random() < 0.6] for _ in range(samples)]
            said = said if decoding.mode == "sample" else [words[:1]] * samples
            drafts.append([selfcorrect.Completion(" ".join(s) or "ok", tokens=1) for s in said])
        return drafts


class Adder(selfcorrect.Corrector):
    """Adds one missing word, once it has learned from anything at all."""

    def __init__(self, settings):
        super().__init__(settings)
        self.learned = []

    def learn(self, batch, rate_factor, seed):
        note(self.settings, "learn")
        self.learned.append([seed, *(example.better for example in batch)])
        return selfcorrect.Step(1 / len(self.learned))

    def correct(self, requests, decoding):
        note(self.settings, "correct")
        texts = []
        for request in requests:
            absent = [word for word in asked_words(request.prompt) if word not in request.text]
            added = absent[-1:] if self.learned else []
            texts.append(selfcorrect.Completion(" ".join([*added, request.text]), tokens=1))
        return texts

    def save(self, folder):
        Path(folder, "learned.json").write_text(json.dumps(self.learned))

    def load(self, folder):
        self.learned = json.loads(Path(folder, "learned.json").read_text())
