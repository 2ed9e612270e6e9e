"""Folders and files that only their owner can read, as they hold users' prompts and answers."""

import os
from pathlib import Path
from typing import TextIO

FOLDER_MODE, FILE_MODE = 0o700, 0o600


def make_private_folder(folder: Path) -> None:
    """One that exists stays as it is, since its owner may have chosen to share it."""
    folder.mkdir(FOLDER_MODE, parents=True, exist_ok=True)


def open_private(path: Path) -> TextIO:
    """To write text. As with a folder, only a new file gets the mode."""
    return open(
        path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, FILE_MODE)
    )
