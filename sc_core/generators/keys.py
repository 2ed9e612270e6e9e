"""Which key a server gets. A provider's key goes only to that provider, unless the user says so."""

import os
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

OPENAI_KEY = "OPENAI_API_KEY"
#: Each provider's hosts, and the variable in which its own documentation puts the key.
PROVIDER_KEYS = {
    "api.openai.com": OPENAI_KEY,
    "*.api.openai.com": OPENAI_KEY,
    "*.openai.azure.com": "AZURE_OPENAI_API_KEY",
    "api.anthropic.com": "ANTHROPIC_API_KEY",
    "generativelanguage.googleapis.com": "GEMINI_API_KEY",
    "api.deepseek.com": "DEEPSEEK_API_KEY",
    "api.mistral.ai": "MISTRAL_API_KEY",
    "api.groq.com": "GROQ_API_KEY",
    "api.x.ai": "XAI_API_KEY",
    "openrouter.ai": "OPENROUTER_API_KEY",
}
#: The headers that say whom OpenAI bills, and the variables that its clients read them from.
OPENAI_ACCOUNT = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


@dataclass(frozen=True)
class Credentials:
    #: The variable that the key is read from. None if this server gets no key of ours.
    variable: str | None
    #: Empty if there is no such variable, or it is not set.
    key: str = field(repr=False)
    #: Whether the server is OpenAI, or the user has given it OpenAI's key.
    is_openai: bool
    #: The organization and project headers that go with the key, by lower-case name.
    headers: dict[str, str]


def credentials_for(base_url: str | None, api_key_env: str | None) -> Credentials:
    """What the server at `base_url` may be sent. `api_key_env` is empty unless the user gave it."""
    providers_own = _provider_variable(base_url or "")
    variable = (api_key_env or providers_own) if base_url else None
    key = os.environ.get(variable, "").strip() if variable else ""
    is_openai = OPENAI_KEY in (variable, providers_own)
    headers = {}
    if key and is_openai:
        for header, name in OPENAI_ACCOUNT.items():
            if account := os.environ.get(name, "").strip():
                headers[header] = account
    return Credentials(variable, key, is_openai, headers)


def _provider_variable(base_url: str) -> str | None:
    address = urlsplit(base_url)
    if address.scheme != "https":  # Anyone on the way could read the key.
        return None
    host = address.hostname or ""
    return next((name for hosts, name in PROVIDER_KEYS.items() if fnmatchcase(host, hosts)), None)
