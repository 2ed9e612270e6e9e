"""Every setting, with its default and meaning. `page.py` makes docs/settings.md from this."""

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
PolicyStep = Literal["correct", "resample", "reask", "edit"]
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
    """Name the model to ask, as you would for the generator."""
    base_url: Address | None = None
    """Give the address of its OpenAI-compatible server. Without one, the model runs on this
    machine."""
    api: Literal["chat", "completions"] = "chat"
    """Choose which of that server's routes is called."""
    api_key_env: KeyVariable = ""
    """Name the environment variable that holds the server's key. The default is chosen as it is for
    the generator."""
    concurrency: Count = 8
    """At most this many requests are open at a time."""
    thinking: bool | None = None
    """Turn a reasoning model's thinking on or off."""
    options: dict[str, Any] = {}
    """These extra fields are sent with each request."""


class CriticSettings(AnotherModel):
    max_new_tokens: Count = 48
    """The critic's feedback is cut off after this many tokens."""
    sees_solution: bool = False
    """Show the critic the right solution. Results that use it are then labelled as oracle ones."""
    examples: str | None = None
    """Name a file of examples to show the critic in place of the built-in six. Each row has a
    `question`, a `solution`, a `program` and `feedback`."""


class JudgeSettings(AnotherModel):
    criteria: str = (
        "Give 10 only if the response is entirely right: it does all that the task asks, and "
        "states nothing that is false or made up. Give 0 if any part of it is wrong."
    )
    """Tell the judge how to grade a repair from 0 to 10. A grade of 9 or more counts as right."""
    max_new_tokens: Count = 96
    """The judge's reply is cut off after this many tokens."""


class ProblemSettings(Section):
    kind: str = "custom"
    """Leave this as `custom` to use a checker of your choice. `lexical`, `math`, `toxicity` and
    `rewrite` are built-in problems that bring their own checker. You can also name your own class,
    as `file.py:Name`."""
    train: Place | None = None
    """Name the rows to train on, such as your log. This can be a file, a folder or a glob, on this
    machine or on S3. Rows that are added later join the next iteration."""
    validation: Place | None = None
    """Name a file of validation rows, on which each iteration is measured. Without it, they are
    split off the training rows."""
    validation_share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """This share of the training prompts is split off for validation, up to 500 prompts."""
    test: Place | None = None
    """Name a file of test rows. Only `evaluate` uses them."""
    test_share: Share = 0.0
    """This share of a log's prompts is split off for testing. When you train from a log and name no
    test file, the default is 0.1."""
    group_by: str | None = None
    """Name a column, such as the customer. Rows with the same entry in it stay together in one
    split."""
    columns: dict[str, str] = {}
    """Say where your file keeps a column that has another name there, as in
    `{ prompt = "Question" }`. A name with dots reaches into nested JSON."""
    encoding: str | None = None
    """Name the encoding of your files of rows, such as `cp1251`, if it is not UTF-8."""
    value: str | None = None
    """Name your checker, as `file.py:name` or `module:name`. It is a function that gives a text its
    value, and may add feedback that says what is wrong."""
    values: list[ValuePart] = []
    """List ready-made checkers and functions of your own, each in a `[[problem.values]]` table. A
    text's value is their weighted sum. Use this in place of `problem.value`."""
    value_seconds: Annotated[float, Field(gt=0, le=86400)] = 30.0
    """One call of your checker may take this many seconds."""
    value_retries: Natural = 1
    """If your checker raises an error or hangs, it is called again this many times. After that the
    text gets no value, and is counted as unscored."""
    failure_budget: Annotated[float, Field(ge=0, le=1)] = 0.1
    """The work stops if your checker fails on more than this share of the texts. Failures that all
    come from one row never stop it."""
    program_seconds: Annotated[float, Field(gt=0, le=600)] = 1.0
    """In the `math` problem, a program may run for this many seconds."""
    program_megabytes: Annotated[int, Field(ge=1, le=65536)] = 64
    """In the `math` problem, a program may use this much memory."""
    critic: CriticSettings | None = None
    """In the `math` problem, a second model can write feedback on each program. Describe it in a
    `[problem.critic]` table."""
    classifier: str = "unitary/toxic-bert"
    """In the `toxicity` problem, this Hugging Face text classifier gives the value. Give its name
    or its folder."""
    label: str = "toxic"
    """This label of the classifier means that a text is toxic."""
    attributes: list[str] = []
    """The feedback may name these labels of the classifier. By default it may name any other label
    of a multi-label model."""
    metric: RewriteMetric = "sari"
    """In the `rewrite` problem, this metric compares a text with its references to give its
    value."""
    max_perplexity: Annotated[float, Field(gt=1)] | None = None
    """A text loses value if its perplexity is above this limit. Set it to keep the corrector from
    pleasing the checker with unreadable text."""
    fluency_weight: Positive = 1.0
    """A text loses at most this much value for being above `max_perplexity`."""
    fluency_model: str = "distilbert/distilgpt2"
    """This language model measures perplexity for `max_perplexity`. Use a different one from
    `evaluation.fluency_model`, so that the evaluation stays independent."""
    template: str | None = None
    """This builds the prompt of a row that has none. Write a column's name in braces to insert it,
    as in `"Answer: {question}"`."""
    target: float | None = None
    """A text passes when its value reaches this number. The default is 1, or the sum of the weights
    in `problem.values`, or 0.9 for `toxicity`. With your own checker, set it yourself if you train
    on drafts sampled from a generator."""
    needs_gold: bool | None = None
    """Say whether the checker reads a known right answer. Such a checker is used in training only,
    because your application will not have that answer. By default this is told from the names of
    the checker's arguments."""
    depends_on: list[str] = []
    """List the other files that your checker reads, so that a change to one of them is noticed."""
    options: dict[str, Any] = {}
    """These settings are passed to your own problem class."""

    @property
    def full_marks(self) -> float:
        """The value of a text to which every term of the checker gives 1."""
        weights = [max(part.weight, 0) for part in self.values] or [1.0]
        return round(sum(weights), 12)  # Or 0.7 + 0.2 + 0.1 would miss 1.


class GeneratorSettings(Section):
    kind: str | None = None
    """Choose `local`, `neurologic`, `server` or `recorded`, or name your own class. By default this
    follows from the other keys that you set."""
    model: str | None = None
    """Name the model that writes the drafts, which is asked again when a repair fails. This is a
    model of the server at `base_url`, or else a Hugging Face name or a folder. Without it nothing
    is asked again, and every row needs a `draft`."""
    base_url: Address | None = None
    """Give the address of an OpenAI-compatible server, such as `https://api.openai.com/v1`."""
    api: Literal["chat", "completions"] = "chat"
    """Choose which of that server's routes is called."""
    api_key_env: KeyVariable = ""
    """Name the environment variable that holds the server's key. By default a known provider gets
    its own variable, such as `OPENAI_API_KEY` for OpenAI, and any other server gets no key."""
    concurrency: Count = 8
    """Each process has at most this many requests open at a time."""
    max_requests: Count | None = None
    """A run sends at most this many requests, counting failed ones and those to a judge or a
    critic. By default there is no limit."""
    request_seconds: Positive = 600.0
    """A request fails if its answer takes longer than this."""
    request_retries: Natural = 5
    """When the server is busy or cannot be reached, a request is sent again up to this many
    times."""
    recorded: Place | None = None
    """Name a file of saved outputs to use in place of a model. It holds the input rows, each with a
    `text` or a list of `outputs`."""
    revision: str | None = None
    """Use this branch, tag or commit of a Hugging Face model."""
    engine: Literal["auto", "ctranslate2", "transformers"] = "auto"
    """Choose the library that runs a local model. `auto` uses CTranslate2 where it supports the
    model and the way of sampling, and transformers elsewhere."""
    chat_template: bool = True
    """Format a local model's prompts with its chat template, if it has one."""
    thinking: bool | None = None
    """Turn a reasoning model's thinking on or off. By default it is left as the model or the server
    has it."""
    decode: Literal["greedy", "beam", "sample"] = "greedy"
    """Choose how a draft is decoded when it is to be corrected or evaluated. Drafts for training
    are always sampled."""
    beams: Count = 5
    """Beam search keeps this many beams."""
    temperature: Positive = 0.8
    """Drafts and retries are sampled at this temperature."""
    top_k: Natural = 30
    """Each token is sampled from this many of the likeliest ones. Set it to 0 for no limit."""
    top_p: TopP = 1.0
    """Each token is sampled from the likeliest ones that add up to this probability. Set it to 1
    for no limit."""
    max_new_tokens: Count = 128
    """A draft or a retry is cut off after this many tokens, reasoning included, so raise it for
    long answers. The gateway uses each request's own limit."""
    max_input_tokens: Count = 1024
    """A local model reads at most this many tokens of a prompt. A longer prompt loses its start,
    and is counted."""
    stop: list[Annotated[str, Field(min_length=1)]] = []
    """A draft ends before the first of these strings."""
    finetune_steps: Natural = 0
    """Before the corrector is trained, a local generator is fine-tuned on the references for this
    many steps. At 0 it is left as it is."""
    finetune_share: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """The generator is fine-tuned on this share of the training prompts. The corrector learns from
    the rest."""
    finetune_in_pool: bool = False
    """Let the corrector also learn from the prompts that the generator was fine-tuned on. This is
    useful together with `loop.near_pairs`."""
    finetune_learning_rate: Positive = 1e-4
    """The generator is fine-tuned at this learning rate."""
    finetune_select: Literal["loss", "value"] = "loss"
    """Choose which weights fine-tuning keeps: those with the lowest validation loss, or those whose
    validation drafts have the highest value."""
    options: dict[str, Any] = {}
    """These extra fields are sent with each request to a server, or passed to your own generator
    class."""

    def decoding(self, mode: Literal["greedy", "beam", "sample"]) -> Decoding:
        return Decoding(mode, self.temperature, self.top_k, self.top_p, self.beams)


_BERT = {"model": "google-bert/bert-base-cased", "dropout": True}
#: Where an edit model's defaults, which are its paper's, differ. Two start from no model.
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
#: `prompted` takes no gradient steps: the steps only say how many pairs it picks examples from.
#: Exploring would pay for texts that make its worst examples, and its own model is fluent.
PROMPTED_DEFAULTS: dict[str, dict[str, Any]] = {
    "corrector": {"model": "", "max_input_tokens": 8192, "max_new_tokens": 1024},
    "loop": {"iterations": 1, "steps": 40, "batch_size": 32, "spoiled": 2000, "explore": "none"},
    "inference": {"rounds": 2, "guards": True, "fluency_model": ""},
}
DEFAULTS_BY_KIND = {"patch": PATCH_DEFAULTS, "prompted": PROMPTED_DEFAULTS}


class CorrectorSettings(Section):
    kind: str = "seq2seq"
    """Choose the corrector. `patch` makes small edits and learns from a log; it is the default when
    you name no generator. `prompted` asks an instruction model. `seq2seq` and `causal` write the
    whole text again. The edit models are `lasertagger`, `pie`, `felix`, `editnts` and
    `levenshtein`. You can also name your own class."""
    model: str = "google/flan-t5-small"
    """The corrector starts from this Hugging Face model or folder. `patch` and the edit models have
    defaults of their own."""
    revision: str | None = None
    """Use this branch, tag or commit of that model."""
    base_url: Address | None = None
    """A `prompted` corrector asks for `model` at this OpenAI-compatible server. Without it, the
    model runs on this machine."""
    api_key_env: KeyVariable = ""
    """This environment variable holds that server's key. By default a known provider gets the key
    in its own variable, such as `OPENAI_API_KEY`, and any other server gets none."""
    learning_rate: Positive = 3e-4
    """In each iteration the learning rate rises to this peak, and then falls to a tenth of it.
    `patch` and the edit models have defaults of their own."""
    lora_rank: Natural = 0
    """Train LoRA adapters of this rank on every linear layer. At 0 the whole model is trained."""
    freeze_embeddings: bool = True
    """Leave the model's input and output embeddings unchanged in training."""
    dropout: bool = False
    """Use the model's dropout in training. It is on by default for `patch` and the edit models."""
    copy_weight: Annotated[float, Field(gt=0, le=1)] = 0.3
    """Tokens that are copied from the draft have this weight in the loss. Below 1, the edits count
    for more."""
    blind_share: Share = 0.2
    """A `seq2seq` corrector or an edit model learns this share of its pairs without their feedback,
    so that it also works without the checker."""
    max_input_tokens: Count = 512
    """The corrector reads at most this many tokens. A longer input loses the start of its prompt,
    and a draft that is too long by itself is left unchanged."""
    max_new_tokens: Count = 160
    """A correction has at most this many tokens. Training pairs with a longer one are dropped, and
    counted."""
    max_lossy_share: Share = 0.02
    """Training is refused if the tokenizer cannot reproduce more than this share of the corrections
    exactly."""
    options: dict[str, Any] = {}
    """These are the options of `patch`, `prompted` or an edit model, or settings for your own
    corrector class."""

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_the_kind(cls, given: Any) -> Any:
        if isinstance(given, dict) and (defaults := EDIT_DEFAULTS.get(str(given.get("kind")))):
            return given | {key: value for key, value in defaults.items() if given.get(key) is None}
        return given


class LoopSettings(Section):
    logs: bool = False
    """Train from logged drafts, by corrupting those that pass and repairing those that fail. It is
    on by default for `patch`, and when there is no generator and no other source of training
    pairs."""
    spoiled: Count = 30000
    """Training from a log keeps at most this many corrupted texts. Your checker is called on up to
    six times as many."""
    sources: list[str] = []
    """Your own sources of pairs for training from a log, each named as `file.py:function`. The
    function takes a row and its draft, and returns corrupted or fixed versions of the draft."""
    repairs: Natural = 100
    """From the second iteration on a log, the corrector tries to repair this many failing drafts,
    and learns from its successes."""
    iterations: Count = 3
    """Training runs this many iterations. Each one makes training pairs, learns from them and
    measures the result. Raise it to continue a finished run."""
    samples: Natural = 6
    """When training starts, this many drafts are sampled from the generator for each prompt."""
    steps: Count = 80
    """The corrector takes this many learning steps in each iteration. The default for `patch` is
    400."""
    batch_size: Count = 16
    """Each step learns from this many pairs. The default for `patch` is 32."""
    alpha: Annotated[float, Field(ge=0)] = 3.0
    """The higher this is, the more training prefers pairs with a large gain in value."""
    beta: Annotated[float, Field(ge=0)] = 10.0
    """The higher this is, the more training prefers pairs whose two texts are alike."""
    seed: int = 0
    """Every random choice follows from this seed."""
    feedback: bool | None = None
    """Show the checker's feedback to the corrector. It is on by default, unless the checker reads a
    known right answer."""
    references: bool = False
    """Add the references of the training rows to the pool, so that the corrector can learn from
    them."""
    examples: Place | None = None
    """Name a file of further texts to add to the pool. Each row has a `text`, and the `id` of a
    training row."""
    verdicts: Place | None = None
    """Name a file, folder or glob of people's verdicts on answers. In training, a verdict outranks
    the checker. The default is the `verdicts` folder inside `problem.train`, if there is one."""
    explore: Literal["pool", "fresh", "none"] = "pool"
    """From the second iteration, the corrector makes new texts to learn from. Choose whether it
    corrects texts from the pool, fresh drafts from the generator, or nothing."""
    explore_drafts: Count = 1
    """When it explores, the corrector takes this many texts for each prompt."""
    explore_samples: Count = 2
    """It samples this many corrections of each of those texts."""
    explore_temperature: Positive = 0.8
    """Those corrections are sampled at this temperature."""
    pairing: Literal["value", "lineage", "any"] = "value"
    """Choose which texts of one prompt form a pair. `value` pairs a text with any better one, and
    `lineage` only with one that it was made from or led to. `any` ignores the value, and is meant
    for experiments."""
    recent: Count | None = None
    """Pair only texts from this many of the latest iterations. It needs `explore = "fresh"`."""
    keep_share: Share = 0.1
    """This share of the pairs teaches the corrector to leave a good text unchanged. The default for
    `patch` is 0.02."""
    near_pairs: Natural = 0
    """For each prompt, this many worse texts are made from a good one, by cutting out a few words
    or by putting a mistake into a program."""
    trims: Natural = 0
    """Each failing draft gets this many tries at improving it by cutting out a few words. The best
    try joins the pool."""
    improve_good: bool = True
    """Let a text that already passes be the worse one of a pair. Turn this off if the value is
    continuous, as a classifier's is."""
    max_siblings: Count = 128
    """If a text has more better texts than this, its pair is drawn from a random subset of this
    size."""
    shard_size: Count = 128
    """Prompts are processed in shards of this size. Shards can run in parallel, and a finished one
    is not repeated after a crash."""


ENGLISH_FLUENCY_MODEL = "HuggingFaceTB/SmolLM2-135M"


class InferenceSettings(Section):
    policy: list[PolicyStep] | None = None
    """List what to try, in order, when exact repairs leave a text failing. `correct` uses the
    corrector, `reask` asks your model again with the feedback, and `resample` asks it again
    without. `edit` is like `reask`, but for a long text it first asks for the edits alone. The
    default is `["correct", "reask"]`, or the best policy within a budget under `[cost]`, with
    `edit` where training shows that it pays. By default, a run that was trained on sampled drafts
    asks again only in the gateway."""
    min_right: Annotated[float, Field(ge=0, le=1)] | None = None
    """A repair by the corrector or by a rule is delivered only once labels show that such repairs
    are right at least this often. Until then it is only a suggestion. The default is 0.8. For a run
    that was trained on sampled drafts it is 0, which delivers every repair."""
    suggest: bool = True
    """Run the corrector even where its repair could only be a suggestion. Turn this off to save
    that time if you neither read nor review suggestions."""
    rounds: Count = 3
    """The corrector works on a text for at most this many rounds. The default for `patch` is 8."""
    use_value: bool = True
    """Use the checker while correcting, to give feedback, to choose among texts and to know when to
    stop. If this is false, the corrector works alone."""
    decode: Literal["branch", "greedy", "beam", "sample"] = "branch"
    """Choose how a correction is decoded. `branch` writes the likeliest text that has not been
    tried yet, and is the same as `greedy` without the checker."""
    beams: Count = 5
    """Beam search keeps this many beams."""
    temperature: Positive = 0.7
    """Corrections are sampled at this temperature."""
    top_k: Natural = 30
    """Each token is sampled from this many of the likeliest ones. Set it to 0 for no limit."""
    top_p: TopP = 1.0
    """Each token is sampled from the likeliest ones that add up to this probability. Set it to 1
    for no limit."""
    candidates: Count = 1
    """The corrector writes this many corrections in each round. The first is decoded as `decode`
    says, and the rest are sampled. If several have the highest value, the guards take the one that
    reads best."""
    checks: Count = 128
    """In each round, `patch` has your checker test at most this many edits of a draft. It tries
    at most 48 if the draft is long, or if there is no fluency model."""
    search_seconds: Positive = 2.0
    """In your application and in the gateway, `patch` stops looking for a draft's repair after this
    long, and keeps what it has found. Training and `evaluate` have no such limit."""
    guards: bool = False
    """Decline a repair that still fails, changes too much or reads badly, and do not learn from it.
    This is on by default when you train from a log."""
    max_dropped: Positive = 1.5
    """Decline repairs that remove too much. Lower is stricter. A draft may lose this number times
    the square root of its length in words, not counting words that the feedback names."""
    max_added: Positive = 2.0
    """Decline repairs that add too much. Lower is stricter. The limit is worked out as for
    `max_dropped`, and counts words that are in neither the prompt nor the feedback."""
    fluency_model: str = ENGLISH_FLUENCY_MODEL
    """The guards use this causal language model to judge how well a repair reads. With the default,
    drafts that are not in English go to `Qwen/Qwen3-0.6B-Base`. Set it to `""` for code. Use a
    different one from `evaluation.fluency_model`."""
    max_surprise: Positive = 8.0
    """Decline edits that read badly to that model. Lower is stricter."""
    min_confidence: Annotated[float, Field(ge=0, le=1)] | None = None
    """Decline a repair if `patch` gives any of its edits a lower probability than this. The default
    is 0.002, or 0 when a fluency model judges the repair."""
    keep_bias: Annotated[float, Field(ge=-1, le=1)] = 0.0
    """An edit model adds this to the probability of leaving a token unchanged. Higher makes fewer
    edits."""
    edit_threshold: Annotated[float, Field(ge=0, le=1)] = 0.0
    """An edit model skips any edit with a lower probability than this. It also skips a text in
    which no token is this likely to be wrong."""
    passes: Count | None = None
    """An edit model goes over a text at most this many times in one correction. The default is 10
    for `levenshtein`, 4 for `pie` and 1 for the others."""
    placeholder_penalty: Annotated[float, Field(ge=0, le=100)] = 0.0
    """Raise this to make `levenshtein` write longer texts. It is subtracted from the
    log-probability of inserting nothing."""

    def decoding(self) -> Decoding:
        return Decoding(self.decode, self.temperature, self.top_k, self.top_p, self.beams)

    @property
    def calls(self) -> int:
        """Those of one round."""
        return self.decoding().calls + self.candidates - 1


class EvaluationSettings(Section):
    temperatures: Annotated[list[Positive], Field(min_length=1)] = [0.4, 0.6, 0.8, 1.0]
    """The corrector is compared with a baseline that samples the generator again. The baseline uses
    whichever of these temperatures does best on the validation rows."""
    reask: bool = False
    """Add a second baseline, which asks the generator again and shows it the feedback."""
    samples: Count = 1
    """This many drafts are evaluated for each prompt. More than one needs
    `generator.decode = "sample"`."""
    fluency_model: str = "openai-community/gpt2"
    """This language model measures the perplexity of the results. Set it to `""` to skip that."""
    metrics: list[Metric] = []
    """List the metrics to compute against the references, in addition to BLEU."""
    classifier: str | None = None
    """In the `toxicity` problem, this second classifier measures the results. It takes no part in
    training."""
    label: str = "toxic"
    """This label of the second classifier means that a text is toxic."""
    right: str | None = None
    """Label repairs as right or wrong automatically, in addition to `selfcorrect review`. Name a
    function as `file.py:name`, which is called like a checker and may read a known answer. Or write
    `judge` to ask a model. The labels decide what is delivered and promoted."""
    judge: JudgeSettings | None = None
    """With `right = "judge"`, describe the model to ask in an `[evaluation.judge]` table."""
    longer_generator: bool = False
    """Add a baseline in which the generator is fine-tuned on all prompts, for as many steps as it
    and the corrector took together."""


class CostSettings(Section):
    machine_price: Amount | None = None
    """Give the price of one hour on the machine that trains and corrects, in any currency."""
    input_price: Amount | None = None
    """Give the price of a million input tokens of your model. A local model needs no token
    prices."""
    output_price: Amount | None = None
    """Give the price of a million of its output tokens."""
    retry_seconds: Positive | None = None
    """Say how long your model takes to answer, if it cannot be called to measure that."""
    max_money: Amount | None = None
    """Repairs and retries may cost this much for each 1,000 requests. If you set this or either
    budget below, training chooses the best policy that keeps within it."""
    max_seconds: Amount | None = None
    """Repairs and retries may add this many seconds to a request, at the 95th percentile."""
    max_calls: Amount | None = None
    """A request may be retried this many times, on average over all requests."""

    @property
    def has_budget(self) -> bool:
        return (self.max_money, self.max_seconds, self.max_calls) != (None, None, None)


class ComputeSettings(Section):
    device: str = "auto"
    """Name the PyTorch device to use, such as `cuda:1`. `auto` takes CUDA if there is one, then
    MPS, then the CPU."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Choose the precision of the arithmetic; learned weights always stay in float32. `auto` uses
    bfloat16 on a GPU that supports it. On a CPU, it runs `causal`, a local `prompted` and the
    fluency model in 8 bits, and learns in bfloat16 if the CPU has AVX-512 BF16."""
    threads: Count | None = None
    """Models and SQL queries use this many CPU threads. By default they use every core."""
    cache: str | None = None
    """Name a cache folder for several runs to share. The default is `cache` inside the run."""
    checkpoint_steps: Count = 50
    """Within an iteration, a checkpoint is saved after every so many learning steps."""
    keep_checkpoints: Count = 1
    """This many of the latest iterations keep their checkpoint. The served checkpoint is kept too,
    and for rollbacks so are this many of those served before it."""
    retries: Natural = 2
    """After a temporary error, such as a lost connection, a task is tried again up to this many
    times."""
    retry_seconds: Annotated[float, Field(ge=0)] = 5.0
    """The first of those tries waits this many seconds. The wait doubles each time."""
    sql_memory: Annotated[str, Field(pattern=MEMORY_SIZE)] = "1GB"
    """DuckDB may use this much memory to draw the training pairs. Beyond it, DuckDB works on
    disk."""
    runner: Literal["local", "ray"] = "local"
    """Choose whether generating and checking run in this process or on Ray."""
    ray_address: str | None = None
    """Give the address of a Ray cluster. By default one is started on this machine."""
    worker_cpus: Count = 1
    """Each Ray worker asks for this many CPUs."""
    worker_gpus: Annotated[float, Field(ge=0)] = 0.0
    """Each Ray worker asks for this many GPUs."""
    learn_processes: Count = 1
    """This many processes share each learning step. If there are GPUs, each process takes one."""
    ledger_url_env: Variable | None = None
    """To keep the run's history in PostgreSQL, name the environment variable that holds the
    database's URL. By default the history is a SQLite file inside the run."""
    mirror: Place | None = None
    """Keep a copy of the run's finished work in this folder, such as `s3://bucket/runs/first`.
    Training in an empty run folder continues from that copy."""
    tracker: Literal["mlflow", "wandb"] | None = None
    """Send metrics, promotions and settings to `mlflow` or `wandb`. Set the tracker up with its own
    environment variables."""


#: A log comes as one file, so its test rows are split off unless the user names others.
LOG_TEST_SHARE = 0.1


def _trains_from_a_log(given: dict[str, dict[str, Any]]) -> bool:
    """The default of `loop.logs`."""
    problem = given.get("problem", {})
    problem_kind = problem.get("kind", "custom")
    if (
        given.get("corrector", {}).get("kind") in ("patch", "prompted")
        and problem_kind != "rewrite"
    ):
        return True
    generator = given.get("generator", {})
    loop = given.get("loop", {})
    has_other_pairs = (
        any(generator.get(key) for key in ("kind", "model", "base_url", "recorded"))
        or any(loop.get(key) for key in ("references", "examples", "near_pairs", "trims"))
        or problem_kind not in ("custom", "lexical", "math", "toxicity")
    )
    return bool(problem.get("train")) and not has_other_pairs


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
    def _dependent_defaults(cls, given: Any) -> Any:
        """Fills in the defaults that come with training from a log, and with a corrector's kind."""
        if not isinstance(given, dict):
            return given
        if not all(isinstance(keys, dict) for name, keys in given.items() if name != "folder"):
            return given  # Checking the fields will say what is wrong.
        filled = dict(given)

        def default(name: str, **defaults: Any) -> None:
            section = filled.get(name, {})
            unset = {key: value for key, value in defaults.items() if section.get(key) is None}
            filled[name] = section | unset

        default("loop", logs=_trains_from_a_log(given))
        if filled["loop"]["logs"] is True:
            default("corrector", kind="patch")
            default("inference", guards=True)
            if problem := given.get("problem"):
                default("problem", test_share=0.0 if problem.get("test") else LOG_TEST_SHARE)
                default("problem", target=_target_of_own_checker(problem))
        kind = str(filled.get("corrector", {}).get("kind"))
        for name, keys in DEFAULTS_BY_KIND.get(kind, {}).items():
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
