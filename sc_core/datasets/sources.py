"""A published file, pinned to a commit and checked against its digest."""

import hashlib
import logging
import urllib.request
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from sc_core.errors import SelfcorrectError, describe
from sc_core.inputs.text import decode_text, read_bytes
from sc_core.models.hub import user_cache

GITHUB = "https://raw.githubusercontent.com"
log = logging.getLogger("selfcorrect")


@dataclass(frozen=True)
class Source:
    repository: str
    commit: str
    path: str
    sha256: str

    def text(self, folder: Path | None) -> str:
        """From `folder`, where it may be gzipped; with no folder, downloaded once."""
        file = self._find(folder) if folder else self._download()
        content = read_bytes(file)
        if not self._matches(content):
            log.warning("%s is not the published file, so figures will not be comparable.", file)
        return decode_text(content, file)

    def _matches(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256

    def _find(self, folder: Path) -> Path:
        name = Path(self.path).name
        for file in (folder / name, folder / f"{name}.gz"):
            if file.is_file():
                return file
        raise SelfcorrectError(f"{folder} has no {name}. Add it, or leave out --from to download.")

    def _download(self) -> Path:
        file, url = (
            user_cache() / "data" / self.sha256,
            f"{GITHUB}/{self.repository}/{self.commit}/{self.path}",
        )
        if file.exists() and self._matches(file.read_bytes()):
            return file
        log.info("Downloading %s", url)
        way_out = "Fetch it another way, and name its folder with --from."
        try:
            with urllib.request.urlopen(url, timeout=60) as response:
                content = response.read()
        except (OSError, HTTPException) as error:
            raise SelfcorrectError(
                f"Cannot download {url} ({describe(error)}). {way_out}"
            ) from error
        if not self._matches(content):
            raise SelfcorrectError(f"The download of {url} has the wrong checksum. {way_out}")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        return file
