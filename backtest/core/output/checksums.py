"""Checksums that show damage to saved files. They are no guard against forgery."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

OF_FILES = "checksums"  # a manifest's key for the checksum of each file
OF_MANIFEST = "checksum"  # and for that of all its other keys
_BLOCK_BYTES = 1 << 20


def of_file(path: Path) -> str:
    """CRC-32, which catches every flipped bit and is several times quicker than reading the tables."""
    running = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            running = zlib.crc32(block, running)
    return f"{running:08x}"


def of_manifest(manifest: Mapping[str, Any]) -> str:
    """Of its content, so that other line endings or indentation make no difference."""
    content = {key: value for key, value in manifest.items() if key != OF_MANIFEST}
    return f"{zlib.crc32(json.dumps(content, sort_keys=True).encode()):08x}"


def is_whole(manifest: Mapping[str, Any]) -> bool:
    """Formats 1 and 2 have neither key. One flipped bit cannot hide both."""
    has_checksums = OF_FILES in manifest or OF_MANIFEST in manifest
    return not has_checksums or manifest.get(OF_MANIFEST) == of_manifest(manifest)
