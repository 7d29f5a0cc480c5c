"""Removes passwords and tokens from text that may contain stream URLs."""

import re

_MASK = "***"
_SCHEME = r"\b[a-z][a-z0-9+.-]+:/{1,2}"  # `pathlib` reduces the two slashes to one
# The user information ends at the last `@`, because an unescaped password may contain `@`, `/` or spaces.
_USER_INFORMATION = re.compile(rf"({_SCHEME})(?:[^\s:/]*:(?:(?!\s\S*://).)*|\S*)@", re.IGNORECASE)
_BARE_USER_INFORMATION = re.compile(r"(?<![^\s/'\"=])[\w.-]+:(?![/\\])\S+@")  # a URL typed without its scheme
_URL = re.compile(rf"{_SCHEME}\S+", re.IGNORECASE)
_SECRET_PARAMETER = re.compile(
    r"((?:pass|pwd|psw|loginpas|token|secret|key|auth|sig|credential|session)[\w-]{0,32}=)[^&]+", re.IGNORECASE
)


def redact_credentials(text: str) -> str:
    """Replaces each URL's `user:password`, and the values of its password and token parameters, with `***`."""
    text = _USER_INFORMATION.sub(rf"\1{_MASK}@", text)
    text = _BARE_USER_INFORMATION.sub(f"{_MASK}@", text)
    return _URL.sub(lambda url: _SECRET_PARAMETER.sub(rf"\1{_MASK}", url[0]), text)
