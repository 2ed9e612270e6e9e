"""The two kinds of failure that the product expects."""

from collections.abc import Iterable
from difflib import get_close_matches


class SelfcorrectError(Exception):
    """Bad settings, data or files. Shown without a traceback and never retried."""


class PassingFault(SelfcorrectError):
    """A fault that may be gone on the next attempt: the network, a busy server."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them all."""
    names = sorted(known)
    nearest = names if len(names) == 1 else get_close_matches(name, names, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."


def describe(error: BaseException) -> str:
    """One line about somebody else's exception."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0]}" if lines else type(error).__name__


def missing_extra(feature: str, extra: str) -> SelfcorrectError:
    return SelfcorrectError(
        f"{feature} needs the {extra!r} extra. "
        f"In the selfcorrect checkout, run: pip install '.[{extra}]'"
    )
