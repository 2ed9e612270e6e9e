"""Systems' answers to CommonGen-lite, WMT25's terminology task and IFEval.

docs/reference/problems.md gives credits.
"""

import logging
from pathlib import Path

import lemminflect

from sc_core.datasets import Files
from sc_core.datasets.logs import Logged, halves
from sc_core.datasets.sources import listed, reading, records

log = logging.getLogger("selfcorrect")


def commongen_lite(folder: Path | None) -> Files:
    drafts = []
    for system, name in listed("commongen-lite").items():
        with reading(name):
            for r in records(name, folder, "id", "concept_set", "output"):
                concepts = r["concept_set"]
                columns = {
                    "concepts": ", ".join(concept.rsplit("_", 1)[0] for concept in concepts),
                    "forms": {concept: _forms(concept) for concept in concepts},
                }
                drafts.append(Logged(r["id"], system, r["output"][0], r["id"], columns))
    return halves(drafts)


def _forms(concept: str) -> list[str]:
    """Its inflections as a noun and as a verb, since the checker ignores part of speech."""
    lemma, tag = concept.rsplit("_", 1)
    forms = {lemma}
    for letter, part in (("N", "NOUN"), ("V", "VERB")):
        known = lemminflect.getAllInflections(lemma, part)
        if not known and letter == tag:
            known = lemminflect.getAllInflectionsOOV(lemma, part)
        forms.update(*known.values())
    return sorted(forms)


def wmt25_terms(folder: Path | None) -> Files:
    """English to German, by systems that did not see the glossary."""
    items = records("wmt25-terms/full_data.ende.jsonl", folder, "en", "de", "proper")
    drafts = []
    for system, name in listed("wmt25-terms/drafts").items():
        with reading(name):
            answers = zip(items, records(name, folder, "de"), strict=True)
            for number, (item, answer) in enumerate(answers):
                columns = {"lang": "de", "source": item["en"], "terms": item["proper"]}
                group, hidden = "".join(item["en"].lower().split()), {"reference": item["de"]}
                drafts.append(
                    Logged(f"ende-{number}", system, answer["de"], group, columns, hidden)
                )
    # Each sentence's translations stand together.
    return halves(sorted(drafts, key=lambda each: int(str(each.id).removeprefix("ende-"))))


def ifeval(folder: Path | None) -> Files:
    name = "ifeval/en_input_data.jsonl"
    items = records(name, folder, "key", "prompt", "instruction_id_list", "kwargs")
    drafts, unanswered = [], 0
    for system, name in listed("ifeval/drafts").items():
        with reading(name):
            answers = records(name, folder, "response", "follow_all_instructions")
            for item, answer in zip(items, answers, strict=True):
                if not answer["response"]:
                    unanswered += 1
                    continue
                instructions = [
                    {"id": kind.removeprefix("en:"), "kwargs": arguments}
                    for kind, arguments in zip(
                        item["instruction_id_list"], item["kwargs"], strict=True
                    )
                ]
                columns = {"prompt": item["prompt"], "instructions": instructions}
                hidden = {"recorded_pass": answer["follow_all_instructions"]}
                key = item["key"]
                drafts.append(Logged(key, system, answer["response"], str(key), columns, hidden))
    if unanswered:
        log.warning("%d rows have no recorded answer, and are dropped.", unanswered)
    return halves(drafts)
