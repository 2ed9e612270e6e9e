"""The process in which the user's value function runs, one JSON line in and one out.

It shields a run from a function that hangs, crashes or prints. It is not a sandbox.
"""

import asyncio
import faulthandler
import inspect
import json
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from sc_core.errors import SelfcorrectError, describe
from sc_core.plugins import load_object, source_file


def signature_of(function: Callable[..., Any]) -> dict[str, Any]:
    every = inspect.signature(function).parameters.values()
    named = [p for p in every if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    inner = inspect.unwrap(getattr(function, "func", function))
    code = getattr(inner, "__code__", None) or getattr(type(inner).__call__, "__code__", None)
    return {
        "names": [parameter.name for parameter in named],
        "required": [parameter.name for parameter in named if parameter.default is parameter.empty],
        "takes_any": any(parameter.kind is parameter.VAR_KEYWORD for parameter in every),
        "strings": sorted(set(_strings(code))),
    }


def _strings(code: Any) -> Iterator[str]:
    for constant in getattr(code, "co_consts", ()):
        yield from [constant] if isinstance(constant, str) else _strings(constant)


def _plain(item: Any) -> Any:
    """NumPy and torch numbers as JSON; anything else by its type, for the error message."""
    if hasattr(item, "tolist"):
        return item.tolist()
    return float(item) if hasattr(item, "__float__") else f"a {type(item).__name__}"


def _failure(error: BaseException) -> dict[str, str]:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return {"error": f"{describe(error)} ({os.path.basename(frame.filename)}, line {frame.lineno})"}


async def _awaited(pending: Any, seconds: float) -> dict[str, Any]:
    try:
        return {"result": await asyncio.wait_for(pending, seconds)}
    except TimeoutError:
        return {"error": f"no answer in {seconds:g} s (problem.value_seconds)"}
    except Exception as error:
        return _failure(error)


def answer(function: Any, calls: list[Any], seconds: float, runner: asyncio.Runner) -> list[Any]:
    """Each call's result or error. Async calls run together."""
    replies: list[Any] = []
    with open(os.devnull, "w") as nowhere:
        for positional, named in calls:
            # This watchdog needs no interpreter lock, so it ends even a runaway regex.
            faulthandler.dump_traceback_later(seconds, exit=True, file=nowhere)
            try:
                result = function(*positional, **named)
                waits = inspect.isawaitable(result)
                replies.append(_awaited(result, seconds) if waits else {"result": result})
            except (Exception, SystemExit) as error:
                replies.append(_failure(error))

        async def finish() -> list[Any]:
            started = [asyncio.create_task(r) if inspect.iscoroutine(r) else r for r in replies]
            return [await r if isinstance(r, asyncio.Task) else r for r in started]

        faulthandler.dump_traceback_later(seconds + 1, exit=True, file=nowhere)
        finished = runner.run(finish())
        faulthandler.cancel_dump_traceback_later()
    return finished


def main(spec: str, folder: str, seconds: str) -> None:
    # The function gets other streams, so that its prints cannot corrupt the conversation.
    questions, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    try:
        beside = source_file(spec, folder, "problem.value").parent if ".py:" in spec else folder
        sys.path.insert(0, str(beside))
        function = load_object(spec, folder, "problem.value")
        if not callable(function) or isinstance(function, type):
            raise SelfcorrectError(f"problem.value: {spec} is not a function.")
    except SelfcorrectError as error:
        print(json.dumps({"error": str(error)}), file=replies)
        return
    os.chdir(folder)
    print(json.dumps(signature_of(function)), file=replies)
    with asyncio.Runner() as runner:
        for line in questions:
            results = answer(function, json.loads(line), float(seconds), runner)
            print(json.dumps(results, default=_plain, skipkeys=True), file=replies)


if __name__ == "__main__":
    main(*sys.argv[1:])
