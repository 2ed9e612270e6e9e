"""E-mail addresses, URLs and street addresses. Each is one fact, however known its parts are."""

import regex

from sc_core.text.facts.numbers import DIGIT

_ONLINE = regex.compile(
    r"""
    (?<![\w.+%-]) [\w.+%-]++ @ [\w-]++ (?:\.[\w-]++)+    # an e-mail address
    | (?<![\w@]) @ \w{3,}+                               # a handle
    | (?: \b[a-z]{2,10}:// | \bwww\.                     # a URL, or a bare domain with its path
        | (?<![\w.-]) (?:[\w-]++\.){0,4} [a-z][\w-]{2,}+
          \.(?:com|org|net|edu|gov|io|co|uk|de|fr|eu|ru|cn|jp|example) (?![\w(]) )
      [\p{Latin}\d/.,:;?!&=%~@+_\#-]* (?<![.,:;?!])
    """,
    regex.VERBOSE | regex.IGNORECASE,
)
#: Every such address has one of these, which are far quicker to look for.
_ONLINE_SIGN = regex.compile(r"@|://|\.\w|www\.", regex.IGNORECASE)
_POSTAL = regex.compile(
    r"""
    \b \d{1,5}[a-z]? ,?\  (?:\p{Lu}[\p{L}'.-]*+\ ){1,3}
      (?i:street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|way|court|place|square) \b
    | \b \d{1,5} ,?\  (?i:rue|avenue|boulevard) \  (?:\p{Ll}{1,3}\ ){0,2} \p{Lu}\p{L}++
    | \b \p{Lu}[\p{L}-]* (?:straße|strasse|str\.|weg|platz|allee|gasse|straat) \  \d{1,4}[a-z]? \b
    | \b (?:Calle|Via|Rua|Avenida) \  (?:\p{L}++\ ){0,3} \p{Lu}\p{L}++ ,?\  \d{1,4} \b
    """,
    regex.VERBOSE,
)
_SCHEME = regex.compile(r"^(?:https?://)?(?:www\.)?")


def known_in(text: str) -> set[str]:
    """Its addresses and their hosts, as `foreign_online` and `foreign_postal` look them up."""
    online = {_online_key(address) for address in _online_in(text)}
    hosts = {address.partition("/")[0].rpartition("@")[2] for address in online}
    # Title case, so that an address which was typed in lower case is known too.
    postal = {_postal_key(found) for each in (text, text.title()) for found in _postal_in(each)}
    return online | hosts | postal


def foreign_online(line: str, known: set[str]) -> list[str]:
    return [address for address in _online_in(line) if _online_key(address) not in known]


def foreign_postal(line: str, known: set[str]) -> list[str]:
    return [address for address in _postal_in(line) if _postal_key(address) not in known]


def without_online(line: str) -> str:
    return _ONLINE.sub("~", line) if _ONLINE_SIGN.search(line) else line


def without_postal(line: str) -> str:
    return _POSTAL.sub("~", line) if DIGIT.search(line) else line


def _online_in(text: str) -> list[str]:
    return _ONLINE.findall(text) if _ONLINE_SIGN.search(text) else []


def _postal_in(text: str) -> list[str]:
    return _POSTAL.findall(text) if DIGIT.search(text) else []


def _online_key(address: str) -> str:
    return _SCHEME.sub("", address.lower()).rstrip("/")


def _postal_key(address: str) -> str:
    """Without the last word of `12 Elm Street`, which may be abbreviated."""
    words = regex.findall(r"\w+", address.casefold())
    ends_in_kind = words[0][0].isdigit() and words[1] not in ("rue", "avenue", "boulevard")
    return " ".join(words[:-1] if ends_in_kind else words)
