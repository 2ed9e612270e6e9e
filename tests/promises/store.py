"""Write a tiny run and its export, with random weights: python store.py FOLDER."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import torch
import transformers as hf
from tokenizers import ByteLevelBPETokenizer

SETTINGS = """
problem = { kind = "lexical", train = "train.jsonl", test = "test.jsonl", validation_share = 0.3 }
generator = { model = "model", engine = "transformers", max_new_tokens = 4 }
corrector = { model = "model", max_new_tokens = 16 }
loop = { iterations = 1, samples = 2, steps = 2, batch_size = 2, references = true }
inference = { rounds = 1 }
evaluation = { temperatures = [1.0], fluency_model = "" }
"""
ROWS = [{"concepts": [a, b], "references": [f"{a} {b}"]} for a in ("cat", "dog") for b in "wxyz"]


def byte_tokenizer():
    bytes_only = ByteLevelBPETokenizer()
    bytes_only.train_from_iterator([""], 257, special_tokens=["</s>"], show_progress=False)
    special = {"eos_token": "</s>", "pad_token": "</s>"}
    return hf.PreTrainedTokenizerFast(tokenizer_object=bytes_only._tokenizer, **special)


def store(folder):
    byte_tokenizer().save_pretrained(folder / "model")
    torch.manual_seed(0)
    sizes = {"vocab_size": 257, "d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    config = hf.T5Config(eos_token_id=0, pad_token_id=0, decoder_start_token_id=0, **sizes)
    hf.T5ForConditionalGeneration(config).save_pretrained(folder / "model")
    (folder / "settings.toml").write_text(SETTINGS.lstrip())
    for name, rows in {"train": ROWS[:6], "test": ROWS[6:]}.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for command in ("train settings.toml --run run", "evaluate run", "export run --out export"):
        subprocess.run(
            [sys.executable, "-m", "selfcorrect", *command.split()], cwd=folder, check=True
        )
    store_grown(folder)
    store_labelled(folder)
    tidy(folder, "run", "export")


def store_grown(folder):
    """The same run, after an iteration with new rows and another value."""
    shutil.copytree(folder / "run", folder / "grown")
    more = [{"concepts": ["cow", b], "references": [f"cow {b}"]} for b in "wxyz"]
    (folder / "grown.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS[:6] + more))
    settings = SETTINGS.replace('"train.jsonl"', '"grown.jsonl", target = 0.9')
    (folder / "grown.toml").write_text(
        settings.replace("iterations = 1", "iterations = 2").lstrip()
    )
    command = [sys.executable, "-m", "selfcorrect", "train", "grown.toml", "--run", "grown"]
    subprocess.run(command, cwd=folder, check=True)
    tidy(folder, "grown")


def store_labelled(folder):
    """A run from logs, with enough of the review page's labels to deliver one kind of repair.

    Its first row is erased.
    """
    sys.path.append(str(Path(__file__).parents[1]))
    from support import sayings
    from support.project import cli

    from selfcorrect.review.session import Session

    log = [row for row in sayings.rows(120) if sayings.FAULTS[row["id"] % 5] in ("shouted", None)]
    project = sayings.project_in(folder, log=log)
    project.train()
    cli("forget", project.run, "--where", f"id={log[0]['id']}", "--yes")
    session = Session(project.run)
    while not (view := session.view()).switched_on:
        item = view.waiting[0]
        session.label(item.key, sayings.right(item.prompt, item.text))
    tidy(project.folder, "run")


def tidy(folder, run, *exports):
    """Leave no cache, no lock and no path of this machine."""
    for name in (run, *exports):
        stored = json.loads((file := folder / name / "settings.json").read_text())
        stored["folders"] = stored["folders"][:1]
        file.write_text(json.dumps(stored, indent=1).replace(str(folder), "../.."))
    shutil.rmtree(folder / run / "cache")
    for lock in (folder / run).glob(".*lock"):
        lock.unlink()


if __name__ == "__main__":
    store(Path(sys.argv[1]).resolve())
