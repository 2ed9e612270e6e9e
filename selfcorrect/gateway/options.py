"""How the gateway is run: what its flags set. Imports nothing, so that `--help` can show it."""

from dataclasses import dataclass

KEY_VARIABLE = "SELFCORRECT_API_KEY"
VERDICT_KEY_VARIABLE = "SELFCORRECT_VERDICT_KEY"
#: The task of a gateway that has only one. Among several, it takes what no other does.
DEFAULT_TASK = "default"


@dataclass(frozen=True)
class Options:
    #: What clients must send.
    key: str | None = None
    max_batch: int = 32
    max_waiting: int = 256
    max_values: int = 16
    #: What a verdict must be sent with, if the clients' key is not enough.
    verdict_key: str | None = None
    #: Whether other machines may use the gateway with no key.
    is_open: bool = False
    #: The origins of the web pages that may use it.
    origins: tuple[str, ...] = ()
    #: Its names beside `localhost`, which matter only if it has no key.
    hosts: tuple[str, ...] = ()

    # Each task may have its own of those below.

    #: Seconds from a draft's arrival until the client gets it as it is.
    deadline: float = 30.0
    shadow: bool = False
    score_calls: bool = False
    #: "hold" a stream until it is checked, or send it "live" and only log the check.
    stream: str = "hold"
    #: A request's fields that are logged although the checker does not read them.
    log_fields: tuple[str, ...] = ()
