"""Find, mask and remove the credentials in a URI, also where they are not percent-encoded."""

import re
from urllib.parse import quote, unquote

MASK = "***"

_SCHEME = r"[A-Za-z][\w+.-]*://"
_PARAMETER_NAME = (
    r"[\w.-]*(?:pass(?:word|wd|phrase)?|pwd|token|secret|key(?:_?id)?|credentials?|sig(?:nature)?"
    r"|auth(?:orization)?|jwt|odbc_connect)"
)
# The value extends to the next NAME=, since it may contain an unencoded "&", "#" or ";".
_PARAMETER = re.compile(rf"[?&;]{_PARAMETER_NAME}=((?:(?!&[\w.-]+=).)+)", re.I | re.S)
# An "@" in a query value, as in ?user=me@example.com, does not end the user information.
_QUERY_AFTER_HOST = re.compile(
    r"((?:.*?@)??(?:[\w.-]+|\[[\w:.%]+\])(?::\d+)?(?:/[^?@]*)?)\?[\w.-]+=.*", re.S
)

# Libraries quote fragments of a URI in their errors, which only its known value can identify.
_registered_uris: set[str] = set()


def register_uri(uri: str | None) -> None:
    """Record a tracking or checkpoint `uri` for `get_registered_uris`, if it has credentials."""
    if uri and has_credentials(uri):
        _registered_uris.update((uri, encode_credentials(uri)))


def get_registered_uris() -> list[str]:
    """Return the URIs with credentials that this process uses, longest first."""
    return sorted(_registered_uris, key=len, reverse=True)


def has_credentials(uri: str) -> bool:
    return bool(find_credential_spans(uri))


def find_credential_spans(uri: str) -> list[tuple[int, int]]:
    """Return the (start, end) indices of the user information and of each secret query value.

    The user name counts as a credential, because a token can take its position.
    """
    if not re.match(_SCHEME, uri):
        return []
    start, end = _find_user_information(uri)
    spans = [(start, end)] if end > start else []
    return spans + [match.span(1) for match in _PARAMETER.finditer(uri, end)]


def get_secrets(uri: str) -> set[str]:
    """Return the passwords and tokens in `uri`, as written, decoded and encoded."""
    start, end = _find_user_information(uri)
    user, _, password = uri[start:end].partition(":")
    values = [password or user, *(match[1] for match in _PARAMETER.finditer(uri, end))]
    return {
        form
        for value in values
        if value
        for form in (value, unquote(value), _percent_encode(value))
    }


def mask_credentials(uri: str) -> str:
    for start, end in reversed(find_credential_spans(uri)):
        uri = uri[:start] + MASK + uri[end:]
    return uri


def strip_credentials(uri: str) -> str:
    """Return a valid URI for the same location, without user information or secret parameters."""
    if not has_credentials(uri):
        return uri
    start, end = _find_user_information(uri)
    location = uri[end:].removeprefix("@")
    path = re.split("[?;]", location)[0]
    query = _PARAMETER.sub("", location[len(path) :])
    return uri[:start] + path + re.sub("^&", "?", query)


def encode_credentials(uri: str) -> str:
    """Percent-encode the user information, so that no parser takes part of it for the host."""
    start, end = _find_user_information(uri)
    return uri[:start] + ":".join(map(_percent_encode, uri[start:end].split(":", 1))) + uri[end:]


def mask_uris_in_text(text: str) -> str:
    """Mask the credentials of every URI and query string in `text`."""
    text = re.sub(rf"{_SCHEME}\S+", lambda match: mask_credentials(match[0]), text)
    return re.sub(rf"(?i)([?&]{_PARAMETER_NAME}=)[^&\s]+", rf"\1{MASK}", text)


def _find_user_information(uri: str) -> tuple[int, int]:
    """Return the user information's (start, end) indices, which are equal if `uri` has none."""
    scheme = re.match(_SCHEME, uri)
    start = scheme.end() if scheme else 0
    if not scheme or uri.startswith("/", start):  # a local path
        return start, start
    before_query = _QUERY_AFTER_HOST.fullmatch(uri, start)
    end = uri.rfind("@", start, before_query.end(1) if before_query else len(uri))
    return start, max(start, end)


def _percent_encode(value: str) -> str:
    """Encode reserved characters, and keep the escapes that `value` already has."""
    return quote(re.sub("%(?![0-9A-Fa-f]{2})", "%25", value), safe="%", errors="surrogateescape")
