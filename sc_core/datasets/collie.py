"""GPT-4's and Vicuna's answers to COLLIE (Yao et al. 2023), with rules for the value `counts`."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sc_core.datasets import Files, Rows
from sc_core.datasets.logs import Logged, halves
from sc_core.datasets.sources import published, reading

#: Each log's texts: the draft, then the retries.
ROUNDS = {
    "gpt-4": [f"{nth}_round_text" for nth in ("1st", "2nd", "3rd", "4th")],
    "vicuna-7b": ["texts"],
}
#: The authors' names for the tasks, by the first of these that the prompt has.
TASKS = {
    "c14": "a passage",
    "c01": "a word with",
    "c03": "the last character",
    "c02": "a word:",
    "c04": "a sentence with",
    "c07": "a sentence containing",
    "c06a": "all words having",
    "c05": "a sentence:",
    "c08": "a paragraph with",
    "c09": "not containing",
    "c12": "the last word",
    "c10": "at most",
    "c11": "a paragraph:",
}
BOUNDS = {"exactly": "exactly", "at least": "min", "at most": "max"}
PLACES = {"1st": 1, "last": -1}


def prepare(folder: Path | None) -> Files:
    drafts = []
    for system, rounds in ROUNDS.items():
        with reading(name := f"collie/{system}.json"):
            found = json.loads(published(name).text(folder))
            answers = zip(found["prompts"], *(found[key] for key in rounds), strict=True)
            for number, (prompt, draft, *retries) in enumerate(answers):
                columns = {"prompt": prompt, "rules": rules(prompt)}
                hidden = {"task": [task for task, sign in TASKS.items() if sign in prompt][0]}  # noqa: RUF015
                drafts.append(Logged(number, system, draft, prompt, columns, hidden, retries))
    return halves(drafts, trains_on_retries=True)


def _count(per: str | None, bound: str, number: str, unit: str) -> Rows:
    return [{"unit": unit, **({"per": per} if per else {}), BOUNDS[bound]: int(number)}]


def _places(places: str, unit: str, texts: str) -> Rows:
    numbers = [-1] if places == "last" else map(int, re.findall(r"\d+", places))
    each = zip(numbers, texts.split("', '"), strict=True)
    return [{"unit": unit, "at": number, "text": text} for number, text in each]


def _place_in_each(every: str | None, per: str, place: str, unit: str, texts: str) -> Rows:
    text = texts if every else texts.split("', '")
    return [{"unit": unit, "per": per, "at": PLACES[place], "text": text}]


def _words(banned: str | None, texts: str) -> Rows:
    bound: dict[str, Any] = {"exactly": 0} if banned else {"min": 1}
    return [{"unit": "word", "text": text, **bound} for text in texts.split("', '")]


CLAUSES: dict[str, Callable[..., Rows]] = {
    r"with (?:all (\w+)s having )?(exactly|at least|at most) (\d+) (\w+)s\b": _count,
    r"with the (last|\d.*?) (character|word)s? to be '(.*)'": _places,
    r"with (all )?(\w+)s having the (1st|last) (\w+) to be '(.*)'": _place_in_each,
    r"(not )?containing the word '(.*)'": _words,
}


def rules(prompt: str) -> Rows:
    """The logs have no rules but the prompts, which were written from templates."""
    found = []
    body = re.sub(r"\APlease generate a \w+(?::\n1\))? ", "", prompt)
    for clause in re.split(r";\n\d\) ", body):
        for pattern, make in CLAUSES.items():
            if match := re.match(pattern, clause, re.S):
                found += make(*match.groups())
                break
        else:
            raise ValueError(f"unknown rule {clause[:80]!r}")
    return found
