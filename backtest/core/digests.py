"""Short names for content."""

import hashlib


def digest(*parts: object) -> str:
    """A digest of bytes, or of the repr of anything else."""
    state = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes | memoryview) else repr(part).encode()
        state.update(hashlib.sha256(data).digest())
    return state.hexdigest()[:32]
