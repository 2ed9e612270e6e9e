"""The settings' dotted keys, and the groups of them that are treated alike."""

from typing import Any

from sc_core.settings.sections import Settings

SECTIONS: dict[str, Any] = {
    name: field.annotation for name, field in Settings.model_fields.items() if name != "folder"
}
KEYS = [f"{name}.{key}" for name, section in SECTIONS.items() for key in section.model_fields]

#: These name a file of rows.
FILE_KEYS = (
    "problem.train",
    "problem.validation",
    "problem.test",
    "generator.recorded",
    "loop.examples",
)
#: These may name a file or a folder.
PATH_KEYS = (
    *FILE_KEYS,
    "loop.verdicts",
    "compute.cache",
    "generator.model",
    "corrector.model",
    "problem.classifier",
    "evaluation.classifier",
)
#: Only the edit models read these.
EDIT_KEYS = (
    "inference.keep_bias",
    "inference.edit_threshold",
    "inference.passes",
    "inference.placeholder_penalty",
)
#: Only `seq2seq` and `causal` read these.
REWRITING_KEYS = ("corrector.lora_rank", "corrector.copy_weight", "corrector.max_lossy_share")
#: Each built-in problem, with the keys that it alone reads.
PROBLEM_KEYS = {
    "lexical": (),
    "math": ("problem.program_seconds", "problem.program_megabytes", "problem.critic"),
    "toxicity": (
        "problem.classifier",
        "problem.label",
        "problem.attributes",
        "evaluation.classifier",
        "evaluation.label",
    ),
    "rewrite": ("problem.metric",),
}
