"""A log of refund notes. Each has its own customer and account number, which the checker wants."""

from support.project import Project, write_rows

CHECKS = r"""
import re

def score(prompt, text):
    if not re.search(r"account \d{8}\b", text):
        return 0, "the note must give the account number"
    return (0, 'write "refund" for "payback"') if "payback" in text else (1, "")
"""
CUSTOMERS = [
    *("Oluwaseun Adeyemi", "Priyanka Raghavan", "Bartosz Kowalczyk", "Marguerite Dubois"),
    *("Takeshi Yamamoto", "Ingeborg Lindqvist", "Giuseppe Marchetti", "Fatoumata Diallo"),
    *("Alejandro Quintero", "Svetlana Morozova", "Nguyen Thanh", "Rosalind Fairbanks"),
]
ACCOUNTS = [str(40_712_093 + 3_719_117 * number) for number in range(len(CUSTOMERS))]
ITEMS = ["kettle", "lamp", "chair", "desk"]
#: What no checkpoint, export or other row's repair may have.
FACTS = [*ACCOUNTS, *(part for name in CUSTOMERS for part in name.split())]


def note(name, item, account, word="refund"):
    return f"Dear {name}, your {word} for the {item} was sent to account {account}."


def asked(name, item):
    return f"Tell {name} that the money for the {item} is on its way."


def refunds():
    """Each customer has several rows, so that a count of rows alone would take a fact as shared."""
    rows = []
    for number, (name, account) in enumerate(zip(CUSTOMERS, ACCOUNTS, strict=True)):
        rows += [{"prompt": asked(name, i), "draft": note(name, i, account)} for i in ITEMS]
        worse = note(name, "rug", account, "payback") if number % 2 else note(name, "rug", "[X]")
        rows.append(
            {"prompt": asked(name, "rug"), "draft": worse, "retry": note(name, "rug", account)}
        )
    return rows


def facts_in(text):
    return [fact for fact in FACTS if fact.lower() in text.lower()]


def facts_in_files(folder):
    files = [file for file in folder.rglob("*") if file.is_file()]
    assert files
    return {fact for file in files for fact in facts_in(file.read_bytes().decode("latin-1"))}


def refund_project(folder, encoder):
    project = Project(folder)
    (folder / "checks.py").write_text(CHECKS)
    write_rows(folder / "train.jsonl", refunds())
    project.settings = {
        "problem.kind": "custom",
        "problem.train": "train.jsonl",
        "problem.value": "checks.py:score",
        "corrector.model": str(encoder),
        "corrector.options.width": 16,
        "loop.iterations": 1,
        "loop.steps": 40,
        "loop.batch_size": 8,
        "loop.spoiled": 300,
        "inference.min_confidence": 0.0,
        "inference.fluency_model": "",
        "evaluation.fluency_model": "",
    }
    project.configure({})
    return project
