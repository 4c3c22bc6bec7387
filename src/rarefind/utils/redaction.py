"""Removing the credentials of URLs from text."""

import re
from urllib.parse import unquote

MASK = "***"

_PUBLIC_PARAMETERS = "dl|download|raw|sslmode|versionId"
_VALUE = r"""(?:[^\s&]*[^\s&'".,:)])"""  # Trailing punctuation belongs to the sentence.
_TO_LAST_AT_SIGN = r"(?:(?!\?[\w.-]+=)\S)*"
_SECRET = re.compile(
    rf"""
    # The userinfo after a scheme, whose // becomes / in a pathlib.Path. The password may contain
    # unescaped delimiters and spaces.
      (?P<scheme> \w\w://?+ )
      (?P<userinfo>
          [^\s/:@\[]* : (?!\d+\b|\s) [^@\n]*+ {_TO_LAST_AT_SIGN}
        | [^\s/:\[]* : {_TO_LAST_AT_SIGN}
        | [^\s/?]+
      ) (?=@)
    # The userinfo of an address without a scheme.
    | (?<![\w.%+-]) (?P<login> [\w.%+-]++ : (?![/\\:]) [^\s/]+ ) (?=@)
    # A query value, and a password in a path or a libpq connection string.
    | (?P<key> [?&] (?!(?:{_PUBLIC_PARAMETERS})=) [\w.%-]+ = | (?:password|passwd|pwd) = )
      (?P<value> '[^'\n]*' | {_VALUE} )
    """,
    re.VERBOSE | re.IGNORECASE,
)


def redact_secrets(text: str, url: str = "") -> str:
    """Mask the userinfo and the query values of every URL in `text`.

    Pass `url` if `text` comes from a library that may quote fragments of its secrets on their own.

    >>> redact_secrets("Cannot open https://ann:hunter2@example.org/a.csv?sig=f00d&download=1.")
    'Cannot open https://***@example.org/a.csv?sig=***&download=1.'
    >>> redact_secrets('unknown host "er2@db"', "postgresql://ann:hunt@er2@db/shop")
    'unknown host "***@db"'
    """
    text = _SECRET.sub(lambda match: (match["scheme"] or match["key"] or "") + MASK, text)
    for fragment in sorted(_list_secret_fragments(url), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(fragment)}(?!\w)", MASK, text)
    return text


def contains_secret(url: str) -> bool:
    """Return whether `url` is unsafe to save. A lone user name is a token only in an HTTP URL.

    >>> contains_secret("https://t0ken@example.org/a"), contains_secret("sftp://ann@example.org/a")
    (True, False)
    """
    url = re.sub(r"(?<!http)(?<!https)://[^:/@]*@", "://", url)
    return "://" in url and redact_secrets(url) != url


def _list_secret_fragments(url: str) -> set[str]:
    """Return each password and query value in `url`, whole and as a URL parser may split it."""
    secrets = [
        match["value"] or (match["userinfo"] or match["login"]).partition(":")[2]
        for match in _SECRET.finditer(url)
    ]
    fragments = {part for secret in secrets for part in (secret, *re.split(r"[@/:,?&=]", secret))}
    return (fragments | set(map(unquote, fragments))) - {""}
