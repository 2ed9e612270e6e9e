"""The two kinds of failure that the product expects."""

import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

#: How a command begins its last words, by which a parent process finds them.
ERROR_PREFIX = "error: "


class SelfcorrectError(Exception):
    """Bad settings, data or files. Shown without a traceback and never retried."""


class TransientError(SelfcorrectError):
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


@contextmanager
def exit_as_error() -> Iterator[None]:
    """Around a user's class, where `sys.exit(0)` would pass for success with the work undone."""
    try:
        yield
    except SystemExit as stop:
        frames = traceback.extract_tb(stop.__traceback__)
        # The built-in `exit()` raises from a frozen module.
        place = [frame for frame in frames if not frame.filename.startswith("<")][-1]
        raise SelfcorrectError(
            f"{place.filename}, line {place.lineno}, called exit({stop.code!r}) before the work "
            "was done. Return a result there, or raise an exception."
        ) from stop


def missing_extra(feature: str, extra: str) -> SelfcorrectError:
    return SelfcorrectError(
        f"{feature} needs the {extra!r} extra. "
        f"In the selfcorrect checkout, run: pip install '.[{extra}]'"
    )
