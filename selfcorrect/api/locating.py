"""From a corrector's name, which may be an address, to a folder on this machine."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sc_core.base.copies import refresh_whole_copy
from sc_core.base.errors import SelfcorrectError
from sc_core.base.private import make_private_folder
from sc_core.base.remote import connected, info_of, is_url
from sc_core.base.stored import SETTINGS
from sc_core.base.user_cache import user_cache
from sc_core.provenance.bundle import CORRECTOR, read_settings
from sc_core.settings.file import as_overrides
from sc_core.settings.sections import Settings
from selfcorrect.api.hub import PREFIX, Repository

TAGGER_KEY = "corrector.options.part_of_speech"
#: The settings that may name code, as `file.py:name` or `module:name`. So may `problem.values`.
CODE_KEYS = ("problem.kind", "problem.value", "generator.kind", "corrector.kind", TAGGER_KEY)
#: Whatever Python can import.
CODE_FILES = ["*.[pP][yY]", "*.[pP][yY][cCdDwW]", "*.so"]
OR_TRUST = "Or, if you trust it, pass --trust-remote-code (in Python, trust_remote_code=True)."


def locate(
    name: str | os.PathLike[str], overrides: Sequence[str] = (), trust_remote_code: bool = False
) -> tuple[Path, list[str]]:
    """The folder, and the overrides to load it with."""
    if not is_url(name := os.fspath(name)):
        return Path(name).expanduser().resolve(), list(overrides)
    if name.startswith(PREFIX):
        return _from_hub(Repository.at(name), overrides, trust_remote_code)
    with connected(name) as (files, path):
        if info_of(files, f"{path}/{CORRECTOR}") is None:
            raise _no_corrector(name)
    folder = refresh_whole_copy(name)
    return folder, _with_own_code(folder, overrides)


def _from_hub(
    repository: Repository, overrides: Sequence[str], trusted: bool
) -> tuple[Path, list[str]]:
    without_code = user_cache() / "hub-without-code"
    make_private_folder(without_code)

    def download(revision: str | None, only: list[str] | None = None) -> Path:
        with repository.asking():
            from huggingface_hub import snapshot_download

            # Code that is not trusted is not fetched either, so that nothing can import it.
            place = snapshot_download(
                repository.id,
                revision=revision,
                allow_patterns=only,
                ignore_patterns=None if trusted else CODE_FILES,
                cache_dir=None if trusted else without_code,
            )
        return Path(str(place))

    folder = download(repository.revision, [CORRECTOR, SETTINGS])
    if not (folder / CORRECTOR).exists():
        raise _no_corrector(repository.url)
    overrides = _with_own_code(folder, overrides)
    if not trusted:
        _refuse_foreign(repository, folder, overrides)
    download(folder.name)  # A snapshot's name is its commit.
    if not trusted:
        _refuse_other_home(repository, folder)
        Path(read_settings(folder).folder).mkdir(exist_ok=True)  # It may have held only code.
    return folder, overrides


def _no_corrector(url: str) -> SelfcorrectError:
    return SelfcorrectError(
        f"{url} has no {CORRECTOR}. Name the address given to `selfcorrect export --out`."
    )


def _with_own_code(folder: Path, overrides: Sequence[str]) -> list[str]:
    """The caller's checker replaces the export's, and their files are in the working folder."""
    overrides = list(overrides)
    if _is_given("problem.value", overrides) or _is_given("problem.values", overrides):
        # The export may name its checker by the other of the two keys.
        overrides = ["problem.value=", "problem.values=[]", *overrides]
    settings = read_settings(folder, tuple(overrides))

    located: dict[str, Any] = {key: _here(spec) for key, spec in _code(settings)}
    located["problem.values"] = [
        part.model_dump() | {"use": _here(part.use)} for part in settings.problem.values
    ]
    own = {key: spec for key, spec in located.items() if _is_given(key, overrides)}
    return overrides + as_overrides(own)


def _here(spec: str) -> str:
    where, _, name = spec.rpartition(":")
    return f"{Path(where).expanduser().resolve()}:{name}" if where.endswith(".py") else spec


def _refuse_foreign(repository: Repository, folder: Path, overrides: Sequence[str]) -> None:
    """An export that is not trusted may run only the caller's code, and call only their servers."""
    settings = read_settings(folder, tuple(overrides))
    actions = [(key, f"runs {spec!r}") for key, spec in _code(settings)]
    actions += [(key, f"sends your texts and a key to {url}") for key, url in _servers(settings)]
    foreign = [f"{action} ({key})" for key, action in actions if not _is_given(key, overrides)]
    if foreign:
        raise SelfcorrectError(
            f"{repository.url} {', and '.join(foreign)}. Set each of those keys to your own, as in "
            f"--set problem.value=checks.py:score. {OR_TRUST}"
        )


def _refuse_other_home(repository: Repository, folder: Path) -> None:
    """The settings' folder goes on Python's path, where a zip file would be imported from."""
    home = Path(read_settings(folder).folder)
    if not home.is_relative_to(folder.resolve()) or any(p.is_file() for p in (home, *home.parents)):
        raise SelfcorrectError(f"{repository.url} looks for code in {home}. Leave it. {OR_TRUST}")


def _code(settings: Settings) -> Iterator[tuple[str, str]]:
    """Each key that names code, with that name."""
    flat = settings.flat()
    flat[TAGGER_KEY] = settings.corrector.options.get("part_of_speech")
    named = [(key, str(flat[key])) for key in CODE_KEYS]
    named += [("problem.values", part.use) for part in settings.problem.values]
    return ((key, spec) for key, spec in named if ":" in spec)


def _servers(settings: Settings) -> Iterator[tuple[str, str]]:
    """The settings also say which environment variable goes there as the key."""
    problem = settings.problem
    named = [
        ("generator.base_url", settings.generator.base_url),
        ("corrector.base_url", settings.corrector.base_url),
        ("problem.critic.base_url", problem.critic.base_url if problem.critic else None),
        *(("problem.values", part.model_dump().get("base_url")) for part in problem.values),
    ]
    return ((key, url) for key, url in named if url)


def _is_given(key: str, overrides: Sequence[str]) -> bool:
    """Whether the key, or a table that holds it, is the caller's."""
    given = (override.partition("=")[0].strip() for override in overrides)
    return any(key == each or key.startswith(f"{each}.") for each in given)
