"""Tiny models with random weights."""

import string
from pathlib import Path

WORDS = ["cat", "dog", "sun", "hat", "cup", "box", "pen", "map"]
CORPUS = [
    "Say: [SC][CURR][FEEDBACK][START]\nDraft:\nFeedback: add ok Go print(7)",
    *(f"{word}, {word}\n{word}" for word in WORDS),
] * 20


def byte_tokenizer():
    """Lossless, and with padding and end as one token."""
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast

    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(CORPUS, 360, special_tokens=["</s>"], show_progress=False)
    return PreTrainedTokenizerFast(
        tokenizer_object=trained._tokenizer, eos_token="</s>", pad_token="</s>"
    )


def lossy_tokenizer():
    """Like T5's, it knows no braces and no line breaks."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    pieces = ["</s>", "<unk>", "▁", *"abcdefghijklmnopqrstuvwxyz0123456789=:[]()"]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=1))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="</s>", pad_token="</s>", unk_token="<unk>"
    )


def piece_tokenizer(*more):
    """Like BERT's: cased word pieces, with an unknown token."""
    from transformers import BertTokenizer

    letters = string.ascii_letters + string.digits
    whole = "we left early the a and is are on today eat ate She owns two big small"
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *whole.split(), *more, *letters]
    pieces += [*string.punctuation, *(f"##{letter}" for letter in letters), *"我喜欢苹里果"]
    vocabulary = {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}
    return BertTokenizer(vocab=vocabulary, do_lower_case=False)


def save_model(folder: Path, kind: str) -> Path:
    import torch
    import transformers as hf

    torch.manual_seed(0)
    tokenizer = lossy_tokenizer() if kind == "lossy" else byte_tokenizer()
    common = {"vocab_size": len(tokenizer), "eos_token_id": 0, "pad_token_id": 0}
    small = {
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
    }
    if kind in ("seq2seq", "lossy"):
        sizes = {"d_model": 64, "d_kv": 16, "d_ff": 128, "num_layers": 2, "num_heads": 4}
        model = hf.T5ForConditionalGeneration(
            hf.T5Config(decoder_start_token_id=0, **sizes, **common)
        )
    elif kind == "causal":
        # Learned positions show a mistake in padding that rotary ones would hide.
        sizes = {
            "n_embd": 64,
            "n_layer": 2,
            "n_head": 4,
            "n_positions": 256,
            "initializer_range": 0.1,
        }
        model = hf.GPT2LMHeadModel(
            hf.GPT2Config(bos_token_id=0, tie_word_embeddings=False, **sizes, **common)
        )
    elif kind == "gated":
        sizes = {"d_model": 64, "d_kv": 16, "d_ff": 128, "num_layers": 2, "num_heads": 4}
        shape = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
        model = hf.T5ForConditionalGeneration(
            hf.T5Config(decoder_start_token_id=0, **sizes, **shape, **common)
        )
    elif kind == "bart":
        sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "init_std": 0.3}
        sizes |= {"encoder_ffn_dim": 64, "decoder_ffn_dim": 64, "forced_eos_token_id": None}
        model = hf.BartForConditionalGeneration(
            hf.BartConfig(decoder_start_token_id=0, bos_token_id=0, **sizes, **common)
        )
    elif kind == "forced":
        # As in bart-large: the decoder starts from the end token, and must then write BOS.
        tokenizer.add_special_tokens({"bos_token": "<s>"})
        sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "init_std": 0.3}
        sizes |= {"encoder_ffn_dim": 64, "decoder_ffn_dim": 64, "forced_eos_token_id": None}
        common |= {"vocab_size": len(tokenizer), "bos_token_id": tokenizer.bos_token_id}
        model = hf.BartForConditionalGeneration(
            hf.BartConfig(decoder_start_token_id=0, **sizes, **common)
        )
        model.generation_config.forced_bos_token_id = tokenizer.bos_token_id
    elif kind == "t5gemma":
        tokenizer.add_special_tokens({"bos_token": "<s>"})
        common |= {"vocab_size": len(tokenizer), "bos_token_id": tokenizer.bos_token_id}
        half = {"num_key_value_heads": 4, "head_dim": 16, "initializer_range": 0.3} | small | common
        model = hf.T5GemmaForConditionalGeneration(
            hf.T5GemmaConfig(
                encoder=dict(half),
                decoder=dict(half),
                vocab_size=len(tokenizer),
                tie_word_embeddings=False,
            )
        )
        model.generation_config.eos_token_id = 0
    elif kind in ("mamba", "rwkv", "openai-gpt", "lfm2"):
        hybrid = {"layer_types": ["conv", "full_attention"], "num_key_value_heads": 4}
        own = small | common | (hybrid if kind == "lfm2" else {})
        model = hf.AutoModelForCausalLM.from_config(hf.AutoConfig.for_model(kind, **own))
    elif kind == "reasoning":
        markers = ["<think>", "</think>"]
        tokenizer.add_special_tokens({"bos_token": "<s>", "extra_special_tokens": markers})
        tokenizer.add_bos_token = True
        tokenizer.chat_template = (
            "<s>{% for m in messages %}"
            "{% if m.role == 'system' %}{{ raise_exception('no system turns') }}{% endif %}"
            "{{ m.content }}{% endfor %}"
            "<think>{% if enable_thinking is false %}</think>{% endif %}"
        )
        common |= {"vocab_size": len(tokenizer), "bos_token_id": tokenizer.bos_token_id}
        model = hf.LlamaForCausalLM(hf.LlamaConfig(**small, **common))
    elif kind in ("llama", "mistral", "olmo2", "qwen2", "qwen3", "smollm3"):
        own = {"num_key_value_heads": 2, "head_dim": 16, "initializer_range": 0.2}
        own |= {"sliding_window": None, "bos_token_id": 0} | small | common
        own |= {"no_rope_layer_interval": 2} if kind == "smollm3" else {}
        model = hf.AutoModelForCausalLM.from_config(hf.AutoConfig.for_model(kind, **own))
    elif kind == "sliding":
        own = {"sliding_window": 4, "num_key_value_heads": 4, "initializer_range": 0.2}
        model = hf.MistralForCausalLM(hf.MistralConfig(bos_token_id=0, **own, **small, **common))
    elif kind in ("encoder", "copying-encoder"):
        tokenizer = piece_tokenizer(*["alpha"] * (kind != "encoder"))
        sizes = {"vocab_size": len(tokenizer), "max_position_embeddings": 66, **small}
        model = hf.BertForMaskedLM(
            hf.BertConfig(hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0, **sizes)
        )
    elif kind == "unconvertible":
        tokenizer.chat_template = (
            "{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}<reply>"
        )
        config = hf.OlmoConfig(bos_token_id=0, **small, **common)
        model = hf.OlmoForCausalLM(config)
    else:
        labels = {"id2label": {0: "insult", 1: "toxic", 2: "threat"}, "max_position_embeddings": 34}
        config = hf.BertConfig(
            problem_type="multi_label_classification", **labels, **small, **common
        )
        model = hf.BertForSequenceClassification(config)
        model.classifier.weight.data.zero_()
        model.classifier.bias.data = torch.tensor([4.0, 4.0, -4.0])
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
