"""Every setting, with its default and meaning. `init` and the reference page are made from this."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    model_validator,
)

from sc_core.base.copies import local_copy, place_of_copy
from sc_core.base.remote import check_url, is_url
from sc_core.data.records import Decoding
from sc_core.text.patterns import MEMORY_SIZE

Share = Annotated[float, Field(ge=0, lt=1)]
Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Amount = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
#: Stored as `$NAME`, which tells the user's choice from the default that earlier releases stored.
KeyVariable = Annotated[
    str,
    Field(pattern=r"^(\$?[A-Za-z_][A-Za-z0-9_]*)?$"),
    BeforeValidator(lambda name: "" if name is None else name),
    AfterValidator(lambda name: name.removeprefix("$")),
    PlainSerializer(lambda name: f"${name}" if name else ""),
]
#: The name by which `evaluation.right` asks for the ready-made judge.
JUDGE = "judge"
PolicyStep = Literal["correct", "resample", "reask"]
TopP = Annotated[float, Field(gt=0, le=1)]
RewriteMetric = Literal["sari", "sari_sentence", "gleu", "bleu", "ter", "exact"]
Metric = Literal[RewriteMetric, "bleu_lowercase", "nist", "meteor", "rouge_l", "cider"]


def _plain_address(url: str) -> str:
    if not re.fullmatch(r"https?://[^@?#\s]+", url):
        raise ValueError(
            "must be a plain http(s) address. Settings are stored with the run, so a key "
            "belongs in the variable that api_key_env names"
        )
    return url


Address = Annotated[str, AfterValidator(_plain_address)]
#: A path, or an address such as `s3://bucket/key`.
Place = Annotated[str, AfterValidator(check_url)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True
    )


class ValuePart(Section):
    """One term of a weighted sum. Its other keys are that value's own options."""

    model_config = ConfigDict(extra="allow")
    use: str
    weight: float = 1.0
    name: str | None = None


class AnotherModel(Section):
    """A judge or a critic: the generator's keys that it needs."""

    model: str
    base_url: Address | None = None
    api: Literal["chat", "completions"] = "chat"
    api_key_env: KeyVariable = ""
    concurrency: Count = 8
    thinking: bool | None = None
    options: dict[str, Any] = {}


class CriticSettings(AnotherModel):
    max_new_tokens: Count = 48
    sees_solution: bool = False
    examples: str | None = None


class JudgeSettings(AnotherModel):
    criteria: str = (
        "Give 10 only if the response is entirely right: it does all that the task asks, and "
        "states nothing that is false or made up. Give 0 if any part of it is wrong."
    )
    max_new_tokens: Count = 96


class ProblemSettings(Section):
    kind: str = "custom"
    """`lexical`, `math`, `toxicity`, `rewrite`, `custom`, or your class as `file.py:Name`."""
    train: Place | None = None
    """File, glob or folder of training rows, here or on S3. New rows join the next iteration."""
    validation: Place | None = None
    """File of validation rows. Without it they are split off the training rows."""
    validation_share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """Share of the training prompts to split off, 500 at most."""
    test: Place | None = None
    """File of test rows. Only `evaluate` runs on them."""
    test_share: Share = 0.0
    """For logs with no test file: share of the prompts to split off as one. Default there: 0.1."""
    group_by: str | None = None
    """A column, such as a customer. Rows that agree in it are split off together."""
    columns: dict[str, str] = {}
    """Renames columns, ours first: `{ prompt = "Question" }`. A dotted name reaches into JSON."""
    encoding: str | None = None
    """The encoding of the files of rows, such as `cp1251`, if it is not UTF-8."""
    value: str | None = None
    """For `custom`: your function, as `file.py:name` or `module:name`."""
    values: list[ValuePart] = []
    """For `custom`: a weighted sum of functions and ready-made values, as `[[problem.values]]`."""
    value_seconds: Annotated[float, Field(gt=0, le=86400)] = 30.0
    """How long one call of your function may take."""
    value_retries: Natural = 1
    """Further attempts when it raises or hangs. After them the text is unscored, and counted."""
    failure_budget: Annotated[float, Field(ge=0, le=1)] = 0.1
    """Stop if it fails on more than this share of the texts, and on more than one row."""
    program_seconds: Annotated[float, Field(gt=0, le=600)] = 1.0
    """For `math`: how long a program may run."""
    program_megabytes: Annotated[int, Field(ge=1, le=65536)] = 64
    """For `math`: how much memory a program may take."""
    critic: CriticSettings | None = None
    """For `math`: a model that gives few-shot feedback, as `[problem.critic]`."""
    classifier: str = "unitary/toxic-bert"
    """For `toxicity`: a Hugging Face text classifier, by name or folder."""
    label: str = "toxic"
    """Its label that means toxic."""
    attributes: list[str] = []
    """Its labels that feedback may name. Default: all the others of a multi-label model."""
    metric: RewriteMetric = "sari"
    """For `rewrite`: what values a text against its references."""
    max_perplexity: Annotated[float, Field(gt=1)] | None = None
    """Turns on the fluency guard: a text above this perplexity loses value."""
    fluency_weight: Positive = 1.0
    """The most value that the guard takes away."""
    fluency_model: str = "distilbert/distilgpt2"
    """The guard's causal model. Keep it apart from `evaluation.fluency_model`."""
    template: str | None = None
    """Words the prompt of a row that has none, from its `{columns}`."""
    target: float | None = None
    """The value of a text that needs no correction. Default: 1, or 0.9 for `toxicity`."""
    needs_gold: bool | None = None
    """Whether the value reads a gold answer, and so may not steer inference. Default: detected."""
    depends_on: list[str] = []
    """Further files that the value reads, so that a change in them is noticed."""
    options: dict[str, Any] = {}
    """Free settings for your own class."""

    @property
    def full_marks(self) -> float:
        """The value of a text to which every term of the checker gives 1."""
        weights = [max(part.weight, 0) for part in self.values] or [1.0]
        return round(sum(weights), 12)  # Or 0.7 + 0.2 + 0.1 would miss 1.


class GeneratorSettings(Section):
    kind: str | None = None
    """`local`, `neurologic`, `server`, `recorded`, or your class. Default: from the other keys."""
    model: str | None = None
    """A Hugging Face name, a folder or a server's model. Not needed if every row has a `draft`."""
    base_url: Address | None = None
    """The address of an OpenAI-compatible server, such as `http://localhost:8000/v1`."""
    api: Literal["chat", "completions"] = "chat"
    """Which of that server's routes to use."""
    api_key_env: KeyVariable = ""
    """The environment variable that holds its key. Default: a known provider's own, such as
    `OPENAI_API_KEY` for OpenAI. Any other server gets no key."""
    concurrency: Count = 8
    """Requests in flight, per process."""
    max_requests: Count | None = None
    """The most requests that a run may send, with failed ones and those to a judge or a critic.
    Default: no limit."""
    request_seconds: Positive = 600.0
    """How long to wait for one answer."""
    request_retries: Natural = 5
    """Further attempts of a request when the server is busy or away."""
    recorded: Place | None = None
    """File of recorded outputs: input rows with a `text` or a list of `outputs`."""
    revision: str | None = None
    """The model's branch, tag or commit."""
    engine: Literal["auto", "ctranslate2", "transformers"] = "auto"
    """`auto` is CTranslate2 where it supports the model, but for nucleus sampling with no top-k."""
    chat_template: bool = True
    """Use the tokenizer's chat template, if it has one."""
    thinking: bool | None = None
    """Turn a reasoning model's thinking on or off. Default: as the model or server has it."""
    decode: Literal["greedy", "beam", "sample"] = "greedy"
    """How the draft is decoded at inference. The pool is always sampled."""
    beams: Count = 5
    """Beam width."""
    temperature: Positive = 0.8
    """Sampling temperature."""
    top_k: Natural = 30
    """Sample from the k likeliest tokens; 0 is all."""
    top_p: TopP = 1.0
    """Nucleus sampling; 1 is off."""
    max_new_tokens: Count = 128
    """Longer drafts are cut off, and counted."""
    max_input_tokens: Count = 1024
    """Longer prompts lose their start, and are counted."""
    stop: list[Annotated[str, Field(min_length=1)]] = []
    """A draft ends before the first of these strings."""
    finetune_steps: Natural = 0
    """Steps of fine-tuning on references before the loop; 0 leaves the generator as it is."""
    finetune_share: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """Share of the training prompts to fine-tune on. The rest fill the pool."""
    finetune_in_pool: bool = False
    """Let the prompts that it was tuned on fill the pool too. It is of use with `near_pairs`."""
    finetune_learning_rate: Positive = 1e-4
    """AdamW's rate for that fine-tuning."""
    finetune_select: Literal["loss", "value"] = "loss"
    """Keep the weights with the lowest loss on validation, or those with the best drafts there."""
    options: dict[str, Any] = {}
    """Extra fields for a server's requests, or free settings for your own class."""

    def decoding(self, mode: Literal["greedy", "beam", "sample"]) -> Decoding:
        return Decoding(mode, self.temperature, self.top_k, self.top_p, self.beams)


_BERT = {"model": "google-bert/bert-base-cased", "dropout": True}
#: Where an edit model's defaults, which are its paper's, differ. Two are trained from nothing.
EDIT_DEFAULTS: dict[str, dict[str, Any]] = {
    "lasertagger": _BERT | {"learning_rate": 3e-5},
    "pie": _BERT | {"learning_rate": 2e-5},
    "felix": _BERT | {"learning_rate": 5e-5},
    "editnts": {"model": "", "dropout": True, "learning_rate": 1e-3},
    "levenshtein": {"model": "", "dropout": True, "learning_rate": 5e-4},
}

#: Where `patch` has other defaults than the correctors that write a whole text.
PATCH_DEFAULTS: dict[str, dict[str, Any]] = {
    "corrector": {
        "model": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "learning_rate": 3e-3,
        "dropout": True,
    },
    "loop": {"steps": 400, "batch_size": 32, "keep_share": 0.02},
    "inference": {"rounds": 8},
}


class CorrectorSettings(Section):
    kind: str = "seq2seq"
    """`patch`, `seq2seq`, `causal`, an edit model, or your own class. Default for logs: `patch`."""
    model: str = "google/flan-t5-small"
    """A Hugging Face name or a folder to start from."""
    revision: str | None = None
    """The model's branch, tag or commit."""
    learning_rate: Positive = 3e-4
    """AdamW's peak rate. In each iteration it warms up, then falls to a tenth."""
    lora_rank: Natural = 0
    """Train LoRA adapters of this rank on every linear layer; 0 trains the model in full."""
    freeze_embeddings: bool = True
    """Leave the input and output embeddings as they are."""
    dropout: bool = False
    """Use the model's own dropout while learning."""
    copy_weight: Annotated[float, Field(gt=0, le=1)] = 0.3
    """Weight in the loss of tokens copied from the draft; below 1 stresses the edits."""
    blind_share: Share = 0.2
    """Share of pairs that `seq2seq` learns without their feedback, for use without a value."""
    max_input_tokens: Count = 512
    """Longer inputs lose the start of their prompt; a draft that alone is longer is left as is."""
    max_new_tokens: Count = 160
    """The longest correction. Pairs with a longer target are dropped, and counted."""
    max_lossy_share: Share = 0.02
    """Refuse to train if the tokenizer alters more than this share of targets."""
    options: dict[str, Any] = {}
    """The options of `patch` or an edit model, or free settings for your own class."""

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_the_kind(cls, given: Any) -> Any:
        if isinstance(given, dict) and (defaults := EDIT_DEFAULTS.get(str(given.get("kind")))):
            return given | {key: value for key, value in defaults.items() if given.get(key) is None}
        return given


class LoopSettings(Section):
    logs: bool = False
    """Make pairs by corrupting drafts that pass and repairing those that fail. Default: on for
    `patch`, and where there is no generator and no other source of pairs."""
    spoiled: Count = 30000
    """For logs: how many corrupted texts to keep, at most. Up to six times as many are scored."""
    repairs: Natural = 100
    """For logs: how many failing drafts the corrector tries to repair in each later iteration."""
    iterations: Count = 3
    """Iterations of explore, pair, learn and validate. Raising it continues a run."""
    samples: Natural = 6
    """Drafts sampled per prompt for the first pool."""
    steps: Count = 80
    """Learning steps per iteration."""
    batch_size: Count = 16
    """Pairs per step."""
    alpha: Annotated[float, Field(ge=0)] = 3.0
    """How much a pair's gain in value raises its chance of being drawn."""
    beta: Annotated[float, Field(ge=0)] = 10.0
    """How much a pair's similarity raises its chance of being drawn."""
    seed: int = 0
    """Every random choice derives from this."""
    feedback: bool | None = None
    """Show the corrector the value's feedback. Default: on, unless the value needs gold."""
    references: bool = False
    """Put the training rows' references in the pool."""
    examples: Place | None = None
    """File of outside examples for the pool: rows with a training row's `id`, and a `text`."""
    verdicts: Place | None = None
    """File, glob or folder of people's verdicts, which outrank the value in pairing. Default: the
    `verdicts` folder inside `problem.train`, if there is one."""
    explore: Literal["pool", "fresh", "none"] = "pool"
    """Whether exploring corrects hypotheses from the pool, fresh drafts, or nothing."""
    explore_drafts: Count = 1
    """Hypotheses per prompt that each iteration tries to correct."""
    explore_samples: Count = 2
    """Corrections sampled for each of them."""
    explore_temperature: Positive = 0.8
    """The temperature of those samples."""
    pairing: Literal["value", "lineage", "any"] = "value"
    """`lineage` pairs a text only with what it was made from. `any` is an ablation: any two."""
    recent: Count | None = None
    """Pair only the texts of the latest so many iterations. It needs `explore = "fresh"`."""
    keep_share: Share = 0.1
    """Share of pairs that teach the corrector to leave a good text alone."""
    near_pairs: Natural = 0
    """Worse texts to make per prompt, from a good one: a span cut out, or in a program a slip."""
    trims: Natural = 0
    """Tries to better each first text that falls short, by cutting a span out of it."""
    improve_good: bool = True
    """Let a text at `problem.target` be the worse of a pair. Turn off if values are continuous."""
    max_siblings: Count = 128
    """Past this many better siblings, a seeded subset stands in for them, and is counted."""
    shard_size: Count = 128
    """Prompts per shard, the unit of caching and of parallel work."""


class InferenceSettings(Section):
    policy: list[PolicyStep] | None = None
    """What to try after the exact repairs, in order, while a text falls short: `correct`,
    `resample`, or `reask` with the feedback. Default: `["correct", "reask"]`, or the best within
    the budget of `[cost]`. A run that sampled its drafts asks again only in the gateway."""
    min_right: Annotated[float, Field(ge=0, le=1)] | None = None
    """Deliver a corrector's or a rule's repair only for kinds of fault where labels show it right
    this often. Otherwise it is a suggestion. Default: 0.8, or 0 (all) where drafts are sampled."""
    rounds: Count = 3
    """Rounds of correction, at most."""
    stop_at_target: bool = True
    """Stop once a text reaches `problem.target`. If false, run every round."""
    use_value: bool = True
    """Let the value give feedback, stop and choose. If false, the corrector works alone."""
    decode: Literal["branch", "greedy", "beam", "sample"] = "branch"
    """`branch` leaves the texts already seen at the likeliest token; it is greedy with no value."""
    beams: Count = 5
    """Beam width."""
    temperature: Positive = 0.7
    """Sampling temperature."""
    top_k: Natural = 30
    """Sample from the k likeliest tokens; 0 is all."""
    top_p: TopP = 1.0
    """Nucleus sampling; 1 is off."""
    candidates: Count = 1
    """Corrections a round: one as `decode` says, and the rest sampled. Of those with the highest
    value, the guards take the one that reads best."""
    checks: Count = 128
    """For `patch`: how many edits of a draft the value may check in a round."""
    guards: bool = False
    """Decline a repair that falls short or passes a limit below, and do not learn from it.
    Default: on for logs."""
    max_dropped: Positive = 1.5
    """A repair of n words may drop this many times √n of them, those in the feedback aside."""
    max_added: Positive = 2.0
    """It may add this many times √n words that neither prompt nor feedback has."""
    fluency_model: str = "HuggingFaceTB/SmolLM2-135M"
    """The causal model with which the guards rank repairs; empty for none. It must know the
    drafts' language. Keep it apart from `evaluation.fluency_model`."""
    max_surprise: Positive = 8.0
    """How many nats less likely than its draft that model may find an edit, length aside."""
    min_confidence: Annotated[float, Field(ge=0, le=1)] | None = None
    """For `patch`: the least probability that it must give each step of a repair. Default: 0.002,
    or 0 where a fluency model judges the repair."""
    keep_bias: Annotated[float, Field(ge=-1, le=1)] = 0.0
    """For edit models: added to the probability of leaving a token alone."""
    edit_threshold: Annotated[float, Field(ge=0, le=1)] = 0.0
    """For edit models: skip less likely edits, and texts with no token so likely to be wrong."""
    passes: Count | None = None
    """For edit models: passes a correction. Default: `levenshtein` 10, `pie` 4, the others 1."""
    placeholder_penalty: Annotated[float, Field(ge=0, le=100)] = 0.0
    """For `levenshtein`: taken off the log-probability of inserting nothing, for longer texts."""

    def decoding(self) -> Decoding:
        return Decoding(self.decode, self.temperature, self.top_k, self.top_p, self.beams)

    @property
    def calls(self) -> int:
        """Those of one round."""
        return self.decoding().calls + self.candidates - 1


class EvaluationSettings(Section):
    temperatures: Annotated[list[Positive], Field(min_length=1)] = [0.4, 0.6, 0.8, 1.0]
    """Resampling uses whichever of these does best on the validation rows."""
    reask: bool = False
    """Add a second rival, tuned likewise: ask the generator again, showing it the feedback."""
    samples: Count = 1
    """Drafts per prompt; more than one needs `generator.decode = "sample"`."""
    fluency_model: str = "openai-community/gpt2"
    """The causal model that measures perplexity; empty for none."""
    metrics: list[Metric] = []
    """Metrics against references, beside BLEU; docs/metrics.md lists them."""
    classifier: str | None = None
    """For `toxicity`: a second scorer, which judges results and takes no part in training."""
    label: str = "toxic"
    """Its label that means toxic."""
    right: str | None = None
    """What labels a repair right or wrong: a function like the value, as `file.py:name`, which
    may read gold columns; or `judge`. Its labels decide what is delivered and promoted."""
    judge: JudgeSettings | None = None
    """For `right = "judge"`: the model to ask, as `[evaluation.judge]`."""
    longer_generator: bool = False
    """Add a rival: the generator, fine-tuned on all prompts for its and the corrector's steps."""


class CostSettings(Section):
    machine_price: Amount | None = None
    """What an hour of the machine that corrects and trains costs, in any currency."""
    input_price: Amount | None = None
    """What a million of the generator's input tokens cost. A local one needs no token prices."""
    output_price: Amount | None = None
    """What a million of its output tokens cost."""
    retry_seconds: Positive | None = None
    """How long the generator takes to answer, if it cannot be called to time it."""
    max_money: Amount | None = None
    """Budget: money per 1,000 requests, on top of their drafts. With any budget, training chooses
    the policy."""
    max_seconds: Amount | None = None
    """Budget: the seconds added to a request, at p95."""
    max_calls: Amount | None = None
    """Budget: retries per request, on average over all requests."""

    @property
    def has_budget(self) -> bool:
        return (self.max_money, self.max_seconds, self.max_calls) != (None, None, None)


class ComputeSettings(Section):
    device: str = "auto"
    """`auto` is CUDA, then MPS, then CPU. Or a torch device, such as `cuda:1`."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """`auto` is bfloat16 on a GPU that supports it. On a CPU with AVX-512 BF16 it is that for
    learning, and float32 for decoding; `bfloat16` there decodes faster. Weights stay float32."""
    threads: Count | None = None
    """CPU threads for models and SQL. Default: every core."""
    cache: str | None = None
    """A cache folder to share between runs. Default: `cache` inside the run."""
    checkpoint_steps: Count = 50
    """Steps between checkpoints inside an iteration."""
    keep_checkpoints: Count = 1
    """How many of the latest iterations keep their checkpoint. So do the served one and, for
    rollbacks, as many of those served before it."""
    retries: Natural = 2
    """Further attempts of a task after a transient error."""
    retry_seconds: Annotated[float, Field(ge=0)] = 5.0
    """The wait before the first of them; it doubles each time."""
    sql_memory: Annotated[str, Field(pattern=MEMORY_SIZE)] = "1GB"
    """DuckDB's memory limit while pairing; past it, DuckDB spills to disk."""
    runner: Literal["local", "ray"] = "local"
    """Where generation and scoring shards run."""
    ray_address: str | None = None
    """A Ray cluster's address. Default: start one on this machine."""
    worker_cpus: Count = 1
    """CPUs that each Ray worker asks for."""
    worker_gpus: Annotated[float, Field(ge=0)] = 0.0
    """GPUs that each Ray worker asks for."""
    learn_processes: Count = 1
    """Processes that share each learning step, one per GPU if there are GPUs."""
    ledger_url_env: Variable | None = None
    """The environment variable that holds a PostgreSQL URL. Default: SQLite inside the run."""
    mirror: Place | None = None
    """A folder, such as `s3://bucket/runs/first`, for a copy of this run's finished work. Training
    in an empty run folder goes on from it."""
    tracker: Literal["mlflow", "wandb"] | None = None
    """Where to send figures, promotions and settings. Its own environment variables do the rest."""


def _target_of_own_checker(given: dict[str, Any]) -> float | None:
    """A user's function is taken to give 1 at best. Ready-made checkers know their own range."""
    try:
        problem = ProblemSettings.model_validate(given)
    except ValidationError:
        return None  # Checking the whole settings will say what is wrong.
    names = [problem.value or "", *(part.use for part in problem.values)]
    return problem.full_marks if any(":" in name for name in names) else None


class Settings(Section):
    problem: ProblemSettings
    generator: GeneratorSettings = GeneratorSettings()
    corrector: CorrectorSettings = CorrectorSettings()
    loop: LoopSettings = LoopSettings()
    inference: InferenceSettings = InferenceSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    cost: CostSettings = CostSettings()
    compute: ComputeSettings = ComputeSettings()
    folder: str = "."
    """What relative paths start from: the settings file's folder. Not a key of the file."""

    @model_validator(mode="before")
    @classmethod
    def _defaults_for_logs(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not all(
            isinstance(keys, dict) for name, keys in given.items() if name != "folder"
        ):
            return given
        filled = dict(given)

        def default(name: str, **keys: Any) -> None:
            held = filled.get(name, {})
            filled[name] = held | {
                key: value for key, value in keys.items() if held.get(key) is None
            }

        problem, loop = given.get("problem", {}), given.get("loop", {})
        generator, corrector = given.get("generator", {}), given.get("corrector", {})
        has_other_pairs = (
            any(generator.get(key) for key in ("kind", "model", "base_url", "recorded"))
            or any(loop.get(key) for key in ("references", "examples", "near_pairs", "trims"))
            or problem.get("kind", "custom") not in ("custom", "lexical", "math", "toxicity")
        )
        is_patch = corrector.get("kind") == "patch" and problem.get("kind") != "rewrite"
        default("loop", logs=is_patch or (bool(problem.get("train")) and not has_other_pairs))
        if filled["loop"]["logs"] is True:
            default("corrector", kind="patch")
            default("inference", guards=True)
            if problem:
                default("problem", test_share=0.0 if problem.get("test") else 0.1)
                default("problem", target=_target_of_own_checker(problem))
        if filled.get("corrector", {}).get("kind") == "patch":
            for name, keys in PATCH_DEFAULTS.items():
                default(name, **keys)
        return filled

    @property
    def splits_by_fault(self) -> bool:
        """Whether the rows are split so that each kind of fault is on every side.

        That takes the value, and keeps the answers to one prompt side by side.
        """
        return self.loop.logs

    @property
    def corrupts_drafts(self) -> bool:
        """Whether a pair's worse text may have been made with the words of other rows."""
        return self.loop.logs

    @property
    def has_production_drafts(self) -> bool:
        """Whether the drafts are a deployed model's answers, which are otherwise retried."""
        return self.loop.logs

    def path(self, name: str) -> Path:
        """Where to read a file, folder or glob. For an address, that is a fresh local copy."""
        return local_copy(name) if is_url(name) else self.place(name)

    def place(self, name: str) -> Path:
        """The same path, with nothing fetched."""
        return place_of_copy(name) if is_url(name) else Path(self.folder, Path(name).expanduser())

    def sections(self) -> dict[str, dict[str, Any]]:
        return self.model_dump(mode="json", exclude={"folder"})

    def flat(self) -> dict[str, Any]:
        """Every setting by its dotted key."""
        sections = self.sections().items()
        return {f"{name}.{key}": value for name, keys in sections for key, value in keys.items()}

    def is_changed(self, key: str) -> bool:
        """Whether a dotted key differs from its default."""
        name, field = key.split(".")
        section = getattr(self, name)
        return bool(getattr(section, field) != type(section).model_fields[field].default)

    def replace(self, section: str, **changes: Any) -> "Settings":
        return self.model_copy(update={section: getattr(self, section).model_copy(update=changes)})
