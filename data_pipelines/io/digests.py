"""The digest that result records store."""

import hashlib


def compute_digest(*values: object) -> str:
    """Returns 16 hexadecimal digits of the SHA-256 of the `ascii` representation of `values`."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]
