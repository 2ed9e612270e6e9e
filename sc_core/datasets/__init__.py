"""Public data sets. Each is a function from a folder, or None to download, to rows by file."""

from typing import Any

Rows = list[dict[str, Any]]
Files = dict[str, Rows]

DATA_SETS = {
    "commongen": "commongen:prepare",
    "e2e": "e2e:prepare",
    "multiarith": "math:multiarith",
    "multitask": "math:multitask",
    "gsm8k": "math:gsm8k",
    "toxicity": "toxicity:prompts",
    "toxicity-labels": "toxicity:labels",
    "splitting": "rewriting:splitting",
    "fusion": "rewriting:fusion",
    "compression": "rewriting:compression",
    "simplification": "rewriting:simplification",
    "grammar": "rewriting:grammar",
    "post-editing": "rewriting:post_editing",
    "translation": "rewriting:translation",
    "spider": "queries:spider",
    "spider-by-db": "queries:spider_by_database",
    "bird": "queries:bird",
    "commongen-lite": "answers:commongen_lite",
    "wmt25-terms": "answers:wmt25_terms",
    "collie": "collie:prepare",
    "ifeval": "answers:ifeval",
    "bfcl_calls": "calls:bfcl",
}
