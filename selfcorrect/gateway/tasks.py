"""A file of several tasks, which `serve` takes in place of one task's settings."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sc_core.base.errors import SelfcorrectError, suggest
from sc_core.base.remote import is_url
from sc_core.settings.file import read_sections
from sc_core.settings.sections import Address, Positive
from selfcorrect.gateway.matching import Match
from selfcorrect.gateway.options import Options

#: A name is part of a path, a header, a label and a folder's name.
_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
Text = Annotated[str, Field(min_length=1)]


class Task(BaseModel):
    """What one task is made of. The command's flags make one, and a file has one for each table."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    #: Its settings file.
    settings: Text | None = None
    #: Its run, or an export.
    run: Text | None = None
    #: The server's address, in place of the settings' `generator.base_url`.
    upstream: Address | None = None
    #: Changed settings, as `--set` takes them.
    set: list[str] = []
    match: Match | None = None
    log: Text | None = None
    redact: Text | None = None

    # Those that are left out are as the command's flags say.

    deadline: Positive | None = None
    shadow: bool | None = None
    score_calls: bool | None = None
    stream: Literal["hold", "live"] | None = None
    log_fields: list[str] | None = None

    def over(self, flags: "Task", name: str) -> "Task":
        """With what the command's flags say, where this task says nothing itself."""
        log = self.log or (str(Path(flags.log, name)) if flags.log else None)
        filled = {
            "set": [*flags.set, *self.set],
            "log": log,
            "redact": self.redact or (flags.redact if log else None),
        }
        return self.model_copy(update=filled)

    def options(self, flags: Options) -> Options:
        own = self.model_dump(
            include={"deadline", "shadow", "score_calls", "stream"}, exclude_none=True
        )
        if self.log_fields is not None:
            own["log_fields"] = tuple(self.log_fields)
        return replace(flags, **own)


def read_tasks(path: Path) -> dict[str, Task] | None:
    """By name, with whole paths. None if the file is one task's settings."""
    content = read_sections(path)
    if "tasks" not in content:
        return None
    tables, tasks = content.pop("tasks"), {}
    faults = [f"{key}: a file of tasks has only [tasks.NAME] tables." for key in content]
    if not (tables and isinstance(tables, dict)):
        tables = {}
        faults.append("tasks: give each task a table, as [tasks.NAME].")
    for name, table in tables.items():
        if not _NAME.fullmatch(name):
            faults.append(f"tasks.{name}: name it with letters, digits, `-` and `_` only.")
        try:
            task = Task.model_validate(table)
        except ValidationError as error:
            faults += [_explain(name, fault) for fault in error.errors()]
        else:
            tasks[name] = _with_whole_paths(task, path.parent)
    if faults:
        raise SelfcorrectError("\n  ".join([f"Bad tasks in {path}:", *faults]))
    return tasks


def _explain(name: str, fault: Any) -> str:
    """It quotes no value, which might be a key that was put in the wrong place."""
    place = [str(step) for step in fault["loc"]]
    key = ".".join(["tasks", name, *place])
    if fault["type"] == "extra_forbidden":
        fields = Match.model_fields if len(place) > 1 else Task.model_fields
        known = [field.alias or field_name for field_name, field in fields.items()]
        return f"{key}: unknown key. {suggest(place[-1], known)}"
    if fault["type"] == "model_type":
        return f"{key}: must be a table of keys."
    return f"{key}: {fault['msg'].removeprefix('Value error, ')}."


def _with_whole_paths(task: Task, folder: Path) -> Task:
    whole = {
        key: str((folder / Path(name).expanduser()).resolve())
        for key in ("settings", "run", "log")
        if (name := getattr(task, key)) and not is_url(name)
    }
    file, _, function = (task.redact or "").rpartition(":")
    if file.endswith(".py"):
        whole["redact"] = f"{folder / file}:{function}"
    return task.model_copy(update=whole)
