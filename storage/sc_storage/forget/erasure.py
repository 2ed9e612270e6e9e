"""What one `forget` is to erase. It is stored before anything changes, and deleted at the end."""

from dataclasses import dataclass, field
from pathlib import Path

from sc_core.base.digests import digest
from sc_core.base.errors import SelfcorrectError, describe
from sc_core.base.stored import FORMAT, read_stored, sync_to_disk, write_json
from sc_core.data.forgotten import Forgotten
from sc_storage.run.locks import FORGETTING

SETS = ("prompt_ids", "borrowed_ids", "borrowed_texts", "spans")


@dataclass
class Erasure:
    #: The condition and the rows of this command alone.
    forgotten: Forgotten
    #: The folders of the gateway's log.
    logs: list[str]
    #: Whether the run holds such rows. If not, its files stay as they are.
    is_held: bool = False
    prompt_ids: set[str] = field(default_factory=set)
    #: Other rows' texts that were made with words of these: their hypothesis ids and digests.
    borrowed_ids: set[str] = field(default_factory=set)
    borrowed_texts: set[str] = field(default_factory=set)
    #: The digests of the stretches of the log that the run has read, and that were still intact.
    spans: set[str] = field(default_factory=set)
    #: The folders of the checkpoints that learned from the rows.
    checkpoints: list[str] = field(default_factory=list)

    def is_borrowed(self, text: str | None) -> bool:
        return bool(self.borrowed_texts) and digest(text) in self.borrowed_texts

    def write(self, run: Path) -> None:
        stored = vars(self) | {name: sorted(getattr(self, name)) for name in SETS}
        stored["forgotten"] = self.forgotten.to_json()
        write_json(run / FORGETTING, {"format": FORMAT, **stored})
        sync_to_disk(run / FORGETTING)

    @classmethod
    def read(cls, run: Path) -> "Erasure | None":
        """The one that was begun and not finished, if there is one."""
        if not (run / FORGETTING).exists():
            return None
        stored = read_stored(run, FORGETTING)
        del stored["format"]
        try:
            stored |= {name: set(stored[name]) for name in SETS}
            stored["forgotten"] = Forgotten.from_json(stored["forgotten"])
            return cls(**stored)
        except (KeyError, TypeError) as error:
            raise SelfcorrectError(
                f"{run / FORGETTING} is damaged ({describe(error)}). Restore it from a copy."
            ) from error
