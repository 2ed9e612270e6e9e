"""Code that passes a compiler or a linter only because it switches that check off."""

import regex

_SILENCERS = regex.compile(
    r"""
    # TypeScript and JavaScript. `any` counts only where a type stands, and not as an English word.
      @ts-(?:ignore|nocheck|expect-error) | \b(?:eslint-disable|biome-ignore)\b
    | (?: [:<|] | \bas | => ) \s* any (?= [ \t]* (?: [,;)\]>=\[{}|&] | $ ) )
    | , \s* any \s* [>\]] | \bas \s+ (?:unknown\s+as\b | never \s* [,;)\]])
    # Python.
    | \# \s* (?: (?:type|pyright|mypy|ty): \s* ignore | noqa | nosec | pylint: \s* disable )
    | (?: [:\[(] | -> ) \s* Any (?= [ \t]* (?: [,)\]=:] | $ ) ) | , \s* Any \s* \]
    # Rust, Java, Go, C and C#.
    | \#!?\[allow\( | @SuppressWarnings | //\s*(?i:nolint) | \#pragma\s+warning\s*\(?\s*disable
    """,
    regex.VERBOSE | regex.MULTILINE,
)


def silences_checker(draft: str, text: str) -> bool:
    """Whether the text has more escapes such as `any` and `@ts-ignore` than its draft had."""
    return len(_SILENCERS.findall(text)) > len(_SILENCERS.findall(draft))
