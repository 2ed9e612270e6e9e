"""Telling a reasoning model's answer from the reasoning that it wrote first."""

import re

#: What opens and closes the reasoning: of Qwen, DeepSeek and most others; Gemini; Magistral;
#: Seed; Gemma 4; and gpt-oss.
MARKERS = (
    ("<think>", "</think>"),
    ("<thought>", "</thought>"),
    ("[THINK]", "[/THINK]"),
    ("<seed:think>", "</seed:think>"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),
)


def answer_in(text: str) -> str | None:
    """The text after any reasoning. None if the reasoning never ended."""
    for opening, closing in MARKERS:
        if text.lstrip().startswith(opening):
            _, closed, answer = text.partition(closing)
            return answer.lstrip() if closed else None
        if closing not in text:  # This spares nearly every text the slower pattern.
            continue
        # A chat template may have written the opening marker. One in quotes is only spoken of.
        found = re.search(rf"""(?<![`'"]){re.escape(closing)}|{re.escape(closing)}\n""", text)
        if found and opening not in text[: found.start()]:
            return text[found.end() :].lstrip()
    return text


def left_open(prompt: str) -> tuple[str, str]:
    """The markers of the reasoning that a prompt ends by opening; or two empty texts."""
    return next((pair for pair in MARKERS if prompt.rstrip().endswith(pair[0])), ("", ""))


def is_marker(token: str) -> bool:
    return any(token in marker for pair in MARKERS for marker in pair)


def template_switches(thinking: bool) -> dict[str, bool]:
    """Chat templates have two names for the switch."""
    return {"enable_thinking": thinking, "thinking": thinking}
