"""Each edit model's `[corrector.options]`. The defaults are its paper's. Imports no torch."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from sc_core.settings.sections import Count, Natural, Positive, Section, Share

Chance = Annotated[float, Field(ge=0, le=1)]


class EditOptions(Section):
    window: Annotated[int, Field(ge=16)] = 128
    """A longer draft is edited in windows of at most this many tokens."""
    copy_words: bool = False
    """Let the model insert a word from the feedback or the prompt, even one that it has never seen.
    The paper does not have this."""


class EncoderOptions(EditOptions):
    layers: Count | None = None
    """Use only this many of the encoder's first layers. By default all are used."""
    frozen_layers: Natural = 0
    """Leave the embeddings and this many of the first layers unchanged, which makes training
    faster."""


class LaserTaggerOptions(EncoderOptions):
    phrases: Natural = 500
    """The model can insert this many of the most common phrases."""
    decoder: Literal["autoregressive", "feedforward"] = "autoregressive"
    """With `autoregressive`, each tag depends on those before it. `feedforward` is faster."""
    swap: bool = True
    """Let the model swap two sentences."""
    approximate: bool = False
    """When a pair inserts a phrase that the model does not know, keep the pair and use the known
    start of that phrase. This helps with little data. The paper does not have it."""
    beams: Count = 4
    """The autoregressive decoder keeps this many beams."""


class PieOptions(EncoderOptions):
    phrases: Natural = 1000
    """The model can make this many of the most common insertions of one or two word pieces."""
    copy_weight: Positive = 1.0
    """Copying a token has this weight in the loss. Lower makes more edits."""
    pretrain_steps: Natural = 0
    """Before the first iteration, the model trains for this many steps on clean text with synthetic
    errors."""
    pretrain_text: str | None = None
    """Name a file of clean sentences for that, one on each line. By default the better texts of the
    first pairs are used."""


class FelixOptions(EncoderOptions):
    insertion: Literal["masking", "infilling"] = "masking"
    """With `masking`, a tag says how many word pieces to insert. With `infilling`, it opens a fixed
    number of masks."""
    most_inserted: Count | None = None
    """At most this many word pieces go into one gap. The default is 10 with masking and 4 with
    infilling."""
    reorder: bool = True
    """Let the model reorder the tokens that it keeps."""
    beams: Count = 15
    """The search for that order keeps this many beams."""
    order_prior: bool = False
    """Start out preferring the draft's own order, and learn to move only runs of word pieces. This
    helps with little data. The paper does not have it."""
    balance_tags: bool = True
    """Give a tag more weight in the loss the rarer it is in its sentence."""


class EditNtsOptions(EditOptions):
    words: Count = 30000
    """The model knows this many of the most common words."""
    width: Annotated[int, Field(ge=2, multiple_of=2)] = 400
    """The model's LSTMs have this width."""
    word_width: Count = 100
    """Its word embeddings have this width, which must match the vectors in `glove`."""
    glove: str | None = None
    """Name a text file of word vectors to start from."""
    part_of_speech: str | None = None
    """Show the model each word's part of speech. Write `dictionary` for the built-in tags, or name
    a function from words to tags as `file.py:name`."""
    class_weights: bool = False
    """Give keeping, deleting and adding more weight in the loss the rarer they are."""
    learn_identical: bool = False
    """Also learn from pairs that change nothing."""
    dropout: Share = 0.3
    """This dropout is applied to the embeddings and the states."""


class LevenshteinOptions(EditOptions):
    pieces: Annotated[int, Field(ge=16)] = 32000
    """The model builds a vocabulary of this many word pieces."""
    layers: Count = 6
    """The encoder and the decoder each have this many layers."""
    width: Count = 512
    """The layers have this width, and their feed-forward parts are four times as wide."""
    heads: Count = 8
    """Each layer has this many attention heads."""
    dropout: Share = 0.3
    """This dropout is applied after each block."""
    exit_layer: Count | None = None
    """Deletions and placeholders are predicted from this layer of the decoder. The default is the
    last."""
    delete_from_draft: Chance = 0.5
    """Deletion is learned on the draft this often, and otherwise on the model's own insertions.
    This is the paper's α."""
    insert_into_draft: Chance = 0.5
    """Insertion is learned on the draft this often, and otherwise on the better text with some
    tokens dropped. This is the paper's β."""
    pretrained_layers: Count = 1
    """If `corrector.model` names an encoder, this many of its layers read the source, frozen."""
    local_attention: bool = False
    """Attention favours nearby words, which shortens training. This is not in the paper."""
    optimizer: Literal["adamw", "muon"] = "adamw"
    """Muon needs fewer steps than AdamW. It is not in the paper."""
    teacher: str | None = None
    """Name an exported `seq2seq` corrector to distil from. Its output then replaces the better text
    of each pair."""

    @model_validator(mode="after")
    def _fits(self) -> "LevenshteinOptions":
        if self.width % self.heads or (self.exit_layer or 1) > self.layers:
            raise ValueError("`heads` must divide `width`, and `exit_layer` be one of `layers`")
        return self


class PatchOptions(Section):
    width: Annotated[int, Field(ge=8, le=1024)] = 96
    """The network has this width."""
    spans: Count = 24
    """The corrector considers edits at no more than this many places in a text."""
    known_words: Count = 6000
    """This many words of the log get their vector before training. Other words get theirs when they
    are met."""


class PromptedOptions(Section):
    examples: Annotated[int, Field(ge=0, le=8)] = 3
    """The model is shown up to this many worked examples with each draft."""
    thinking: bool | None = None
    """Turn a reasoning model's thinking on or off. By default the model or server decides."""
    concurrency: Count = 8
    """Up to this many requests of a batch are sent to the server at once."""
    request: dict[str, Any] = {}
    """These fields are added to each request to the server."""


OPTIONS: dict[str, type[Section]] = {
    "patch": PatchOptions,
    "prompted": PromptedOptions,
    "lasertagger": LaserTaggerOptions,
    "pie": PieOptions,
    "felix": FelixOptions,
    "editnts": EditNtsOptions,
    "levenshtein": LevenshteinOptions,
}
