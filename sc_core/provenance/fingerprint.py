"""Settings by content: a file's digest for its path, and a model's revision for its name."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sc_core.base.digests import file_digest
from sc_core.base.errors import SelfcorrectError
from sc_core.base.plugins import code_digest
from sc_core.data.sources import source_files
from sc_core.data.spans import find_news, spans_digest
from sc_core.generators import is_local
from sc_core.models.loading.hub import find_model, model_digest
from sc_core.provenance.changes import SOURCES, matching, recorded
from sc_core.settings.keys import FILE_KEYS
from sc_core.settings.sections import EDIT_DEFAULTS, Settings, ValuePart

#: The option by which each ready-made value names a file.
FILE_OPTIONS = {"json_schema": "schema", "banned_words": "file"}


class Fingerprint:
    """Worked out key by key, as some keys need a download.

    A data file that is gone takes its digest from `known`, so a moved run needs none of them.
    """

    def __init__(self, settings: Settings, known: dict[str, Any] | None = None) -> None:
        self.settings, self.known = settings, known or {}
        self._flat, self._found = settings.flat(), dict[str, Any]()

    def of(self, patterns: Iterable[str]) -> dict[str, Any]:
        """The keys that are listed, or that start with a pattern ending in `*`."""
        return {key: self[key] for key in self._keys(patterns)}

    def _keys(self, patterns: Iterable[str]) -> list[str]:
        return matching(recorded(self._flat), patterns)

    def find_sources(self, keys: Iterable[str]) -> None:
        for key in filter(self._flat.get, keys):
            self._source(self._flat[key], key)

    def find_training_inputs(self, sources: Iterable[str] = SOURCES) -> None:
        """Raises for a missing file or model now, and not when its stage comes."""
        self.find_sources(sources)
        keys = self._keys(["problem.*", "generator.*", "corrector.*", "loop.*", "inference.*"])
        self.of(key for key in keys if key not in SOURCES)
        self.of(["evaluation.right"])  # Training prints its metrics.

    def __getitem__(self, key: str) -> Any:
        if key not in self._found:
            self._found[key] = self._content(key, self._flat[key])
        return self._found[key]

    def _content(self, key: str, value: Any) -> Any:
        settings = self.settings
        if not value:
            return value
        if key in SOURCES and not settings.path(value).is_file():
            if self.known.get(key) and not source_files(settings.path(value)):
                return self.known[key]
            return spans_digest(find_news(self._source(value, key)).spans)
        if key in FILE_KEYS:
            gone = not settings.path(value).exists() and self.known.get(key)
            return self.known[key] if gone else self._file(value, key)
        if key == "problem.depends_on":
            return [self._file(name, key) for name in value]
        if key == "loop.sources":
            return [code_digest(spec, settings.folder, key) for spec in value]
        if key == "problem.values":
            return [self._part(part) for part in settings.problem.values]
        if key.endswith((".kind", ".value", ".right")) and ":" in value:
            return code_digest(value, settings.folder, key)
        if key == "generator.model" and is_local(settings):
            return self._model(value, settings.generator.revision, key)
        if key == "corrector.model" and settings.corrector.base_url:
            return value  # A server's model is known by its name alone.
        if key == "corrector.model" and ":" not in settings.corrector.kind:
            return self._model(value, settings.corrector.revision, key)
        if key == "problem.fluency_model":
            return settings.problem.max_perplexity and self._model(value, None, key)
        if key == "inference.fluency_model" and settings.inference.guards:
            return self._model(value, None, key)
        if key in ("evaluation.fluency_model", "evaluation.classifier"):
            return self._model(value, None, key)
        if key == "problem.classifier" and settings.problem.kind == "toxicity":
            return self._model(value, None, key)
        if key == "corrector.options" and settings.corrector.kind in EDIT_DEFAULTS:
            return {name: self._option(name, option) for name, option in value.items()}
        if key == "problem.critic":
            return value | {
                "examples": value["examples"] and self._file(value["examples"], key),
                "model": value["model"]
                if value["base_url"]
                else self._model(value["model"], None, key),
                "api_key_env": None,
                "concurrency": None,
            }
        return value

    def _option(self, name: str, value: Any) -> Any:
        key = f"corrector.options.{name}"
        if value and name in ("glove", "pretrain_text"):
            return self._file(value, key)
        if value and name == "part_of_speech" and value != "dictionary":
            return code_digest(value, self.settings.folder, key)
        return self._model(value, None, key) if value and name == "teacher" else value

    def _part(self, part: ValuePart) -> dict[str, Any]:
        fields, key = part.model_dump(mode="json"), "problem.values"
        if ":" in part.use:
            fields["use"] = code_digest(part.use, self.settings.folder, key)
        elif part.use == "sql" and fields not in (self.known.get(key) or []):
            # The installed SQLite decides what compiles, and each minor version adds functions.
            # A run that was stored with no version stays as it was.
            fields["sqlite"] = sqlite3.sqlite_version.rpartition(".")[0]
        elif isinstance(fields.get(option := FILE_OPTIONS.get(part.use, "")), str):
            fields[option] = self._file(fields[option], key)
        elif isinstance(fields.get("model"), str) and not fields.get("base_url"):
            fields["model"] = self._model(fields["model"], fields.get("revision"), key)
        return fields

    def _model(self, name: str, revision: str | None, key: str) -> str:
        return model_digest(find_model(name, revision, self.settings.folder, key))

    def _source(self, name: str, key: str) -> Path:
        if not source_files(path := self.settings.path(name)):
            fault = f"no file of rows in {path}" if path.is_dir() else f"no file {path}"
            raise SelfcorrectError(f"{key}: {fault}. Paths start at the settings file.")
        return path

    def _file(self, name: str, key: str) -> str:
        path: Path = self.settings.path(name)
        if not path.is_file():
            raise SelfcorrectError(f"{key}: no file {path}. Paths start at the settings file.")
        return file_digest(path)
