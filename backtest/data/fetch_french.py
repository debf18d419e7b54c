"""Download files of Kenneth French's Data Library."""

import io
import json
import logging
import re
import time
import zipfile
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from platformdirs import user_cache_path

from backtest.core.digests import digest
from backtest.core.errors import DataError, SettingsError
from backtest.core.output.folders import output_file, refuse_existing

log = logging.getLogger("backtest")

LIBRARY_URL = "https://mba.tuck.dartmouth.edu/pages/faculty/ken.french/ftp"
SHORT_NAMES = {
    "ff3": "F-F_Research_Data_Factors",
    "ff5": "F-F_Research_Data_5_Factors_2x3",
    "momentum": "F-F_Momentum_Factor",
}
_FRESH_SECONDS = 7 * 24 * 3600  # the library changes about once a month
_MAX_BYTES = 200 << 20  # many times its largest file
_FIRST_PAUSE = 0.25  # seconds. It about doubles with each try.
_MOST_REDIRECTS = 5
_PREAMBLE_BYTES = 2000
_RETRIED = (401, 408, 429, 500, 502, 503, 504)  # the library has answered 401 in passing


def fetch_french(
    name: str,
    out: str | Path | None = None,
    *,
    url: str = LIBRARY_URL,
    cache: str | Path | None = None,
    refresh: bool = False,
    timeout: float = 30.0,
    retries: int = 3,
    overwrite: bool = False,
) -> Path:
    """The path of a library file, such as 'F-F_Research_Data_Factors' or 'ff3', ready for `import_data`.

    A copy under a week old is taken from the cache unless `refresh` is set. With `out`, the file is also
    copied to that folder. A .json file beside it records its address, date and CRSP vintage.
    """
    stem = re.sub(r"(?i)(_CSV)?(\.zip)?$", "", SHORT_NAMES.get(name.lower(), name), count=1)
    if not re.fullmatch(r"\w[\w\-]{0,100}", stem, re.ASCII):
        raise SettingsError(f"'{name}' is not the name of a library file. One is 49_Industry_Portfolios.")
    if not timeout > 0 or retries < 0:
        raise SettingsError("--timeout must be positive, and --retries must not be negative.")
    address = f"{url.rstrip('/')}/{stem}_CSV.zip"
    path = Path(cache or user_cache_path("gmv-backtest")) / digest(url.rstrip("/"))[:8] / f"{stem}_CSV.zip"
    record = path.with_suffix(".json")
    is_cached = path.exists() and record.exists()
    if refresh or not is_cached or time.time() - path.stat().st_mtime > _FRESH_SECONDS:
        content = _download(address, timeout, retries)
        facts = {
            "url": address,
            "fetched": f"{datetime.now(UTC):%Y-%m-%d}",
            "vintage": _vintage(content, address),
        }
        _write(path, content)
        _write(record, json.dumps(facts, indent=1).encode())
    facts = json.loads(record.read_bytes())
    log.info(f"{path.name}: vintage {facts['vintage'] or 'not stated'}, fetched {facts['fetched']}.")
    if out is None:
        return path
    target = Path(out) / path.name
    if not (target.exists() and target.read_bytes() == path.read_bytes()):
        refuse_existing(target, overwrite)
        _write(target, path.read_bytes())
        _write(target.with_suffix(".json"), record.read_bytes())
    return target


def _write(path: Path, content: bytes) -> None:
    with output_file(path, overwrite=True) as file:
        file.write_bytes(content)


def _download(address: str, timeout: float, retries: int) -> bytes:
    parts = urlsplit(address)
    proxy = None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
    problem = ""
    with urllib3.ProxyManager(proxy) if proxy else urllib3.PoolManager() as pool:
        # urllib3's own retries end at the headers, and a body can break off too.
        once = urllib3.Retry(
            total=None, connect=0, read=0, other=0, redirect=_MOST_REDIRECTS, respect_retry_after_header=False
        )
        for attempt in range(retries + 1):
            time.sleep(_FIRST_PAUSE * (2**attempt - 1))
            try:
                response = pool.request("GET", address, timeout=timeout, retries=once, preload_content=False)
                if response.status == HTTPStatus.OK:
                    return _read_within_limit(response, address)
                problem = f"the server answered {response.status}"
                if response.status not in _RETRIED:
                    raise DataError(f"Cannot download {address}: {problem}. Check the name, whose letter case matters.")
            except urllib3.exceptions.HTTPError as error:
                problem = str(getattr(error, "reason", None) or error)
    raise DataError(f"Cannot download {address} in {retries + 1} tries: {problem}. Try later, or raise --timeout.")


def _read_within_limit(response: urllib3.BaseHTTPResponse, address: str) -> bytes:
    content = bytearray()
    for block in response.stream(1 << 20):
        content += block
        if len(content) > _MAX_BYTES:
            raise DataError(f"{address} is larger than the limit of {_MAX_BYTES >> 20} MB.")
    return bytes(content)


def _vintage(content: bytes, address: str) -> str | None:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, archive.open(archive.namelist()[0]) as member:
            match = re.search(rb"(\d{6}) CRSP database", member.read(_PREAMBLE_BYTES))
    except (zipfile.BadZipFile, IndexError) as error:
        raise DataError(f"{address} is not a zip archive. A proxy or login page may be in the way.") from error
    return match[1].decode() if match else None
