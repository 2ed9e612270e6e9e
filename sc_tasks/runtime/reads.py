"""What each setting affects: the settings that each stage reads. A `*` stands for any ending.

Their content is in the stage's cache keys, so a fork redoes the stages that list what it changed.
"""

from sc_core.settings.keys import EDIT_KEYS, PROBLEM_KEYS


def _of(section: str, *keys: str) -> tuple[str, ...]:
    return tuple(f"{section}.{key}" for key in keys)


# What it takes to read a row, to give a text its value, and to build each model.
ROWS = _of("problem", "kind", "columns", "encoding", "template", "options")
VALUE = (
    *ROWS,
    *_of("problem", "value", "values", "depends_on", "target", "needs_gold"),
    *_of("problem", "max_perplexity", "fluency_*"),
    *(key for keys in PROBLEM_KEYS.values() for key in keys if key.startswith("problem.")),
)
GENERATOR = ("generator.*", "loop.seed")
CORRECTOR = ("corrector.*", "loop.feedback", "loop.seed")

# Take in rows, and draft
_SPLITTING = (*_of("problem", "validation_share", "group_by"), "loop.shard_size")
SPLIT = (*ROWS, *_SPLITTING, "problem.target")
SPLIT_BY_FAULT = (*VALUE, *_SPLITTING, "problem.test_share", "loop.logs")
INDEX = (*ROWS, "problem.group_by")
JOIN = (*ROWS, *_SPLITTING, "problem.test_share", "loop.logs")
SPLIT_TEST = (*ROWS, "loop.shard_size")
FINETUNE = (
    *_of("loop", "seed", "batch_size"),
    *_of("generator", "model", "finetune_s*", "finetune_learning_rate", "chat_template"),
    *_of("generator", "max_new_tokens", "max_input_tokens"),
)
SAMPLE = (*GENERATOR, "loop.samples")

# Score, and ask the sources of pairs
SCORE_FIRST = (*VALUE, *_of("loop", "references", "examples", "near_pairs", "trims", "seed"))
_GUARDS = _of("inference", "max_dropped", "max_added", "guards", "fluency_model", "max_surprise")
SCORE_TRIMS = (*SCORE_FIRST, *_GUARDS)
SURVEY = (*VALUE, *_GUARDS, "corrector.kind", "corrector.model", "loop.sources")
MAKE_TEXTS = (*VALUE, *_GUARDS, "loop.spoiled", "loop.seed", "loop.sources")

# Explore, pair and learn
EXPLORE = (
    *(*VALUE, *CORRECTOR, "loop.explore*"),
    *("inference.top_k", "inference.top_p", *EDIT_KEYS),
)
EXPLORE_FRESH = (*EXPLORE, *GENERATOR)
EXPLORE_REPAIRS = (*VALUE, *CORRECTOR, "loop.repairs", "inference.*")
PAIR = (
    *VALUE,
    *_of("loop", "feedback", "logs", "steps", "batch_size", "alpha", "beta", "seed", "pairing"),
    *_of("loop", "recent", "keep_share", "max_siblings", "improve_good", "sources"),
    *_GUARDS,
)
LEARN = (*CORRECTOR, "loop.steps", "loop.batch_size")
LEARN_FOLD = (*LEARN, *ROWS, "problem.group_by")

# Evaluate
DRAFT = (*GENERATOR, "evaluation.samples")
BASELINE = (*VALUE, *GENERATOR, *_of("inference", "rounds", "use_value"))
#: A baseline gets as many calls a round as the corrector, and `[inference]` says how many that is.
BASELINE_TRIALS = (*BASELINE, "inference.*")
CORRECT = (*VALUE, *CORRECTOR, "inference.*")
TRY_STEPS = (*CORRECT, *GENERATOR)
CHOOSE_DRAFTS = (*VALUE, "problem.group_by")
LABEL_CASES = ("evaluation.right", "evaluation.judge")
OUTPUT_CASES = (*VALUE, "inference.use_value")
DRAFT_LOSSES = ("problem.kind", "evaluation.fluency_model")
QUICK_METRICS = (
    *VALUE,
    "inference.*",
    "loop.logs",
    *_of("evaluation", "temperatures", "reask", "metrics", "right", "judge"),
)
FULL_METRICS = (*QUICK_METRICS, *_of("evaluation", "fluency_model", "classifier", "label"))
SHIPPING = (*VALUE, *_of("evaluation", "right", "judge", "metrics", "classifier", "label"))

#: What `evaluate --set` may change. All else belongs to training.
FREE_IN_EVALUATION = (
    *(key for key in VALUE if key not in ("problem.kind", "problem.template")),
    "problem.test",
    "generator.*",
    "inference.*",
    "evaluation.*",
)
