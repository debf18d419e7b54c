"""An mkdocs hook that brings into the site every file outside docs/ that a page links to.

Pages then keep the relative links that work on GitHub. Source files become pages, and a folder becomes its README
or a list of its files.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files, InclusionLevel

_ROOT = Path(__file__).resolve().parents[2]
_DOCS = _ROOT / "docs"
_COPIES = _DOCS / "repository"  # where the copies seem to be; nothing is written there
_LANGUAGES = {".py": "python", ".toml": "toml", ".yml": "yaml", "": "text"}
_LINK = re.compile(r"(?<=\]\()(?![a-z]+:)[^)#\s]+")  # a relative path, without its anchor


def on_files(files: Files, config: Any) -> Files:
    waiting: list[Path] = []
    for page in files.documentation_pages():
        _relinked(page.content_string, _DOCS / page.src_uri, waiting.append)
    copied = set()
    while waiting:
        source = waiting.pop()
        if source in copied:
            continue
        copied.add(source)
        place = _place(source)
        if place.suffix == ".md":
            content = _relinked(_as_markdown(source), source, waiting.append).encode()
        else:
            content = source.read_bytes()
        name = place.relative_to(_DOCS).as_posix()
        files.append(File.generated(config, name, content=content, inclusion=InclusionLevel.NOT_IN_NAV))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    source = _DOCS / page.file.src_uri
    if source.is_relative_to(_COPIES):
        page.meta["search"] = {"exclude": True}
        return markdown
    return _relinked(markdown, source, lambda _: None)


def _relinked(markdown: str, source: Path, found: Callable[[Path], None]) -> str:
    """With links that hold in the site. `found` is told of each file outside docs/ that they lead to."""
    folder = source if source.is_dir() else source.parent

    def relink(link: re.Match[str]) -> str:
        target = (folder / link[0]).resolve()
        if (target / "README.md").is_file():
            target /= "README.md"
        if not target.exists() or not target.is_relative_to(_ROOT):
            return link[0]  # mkdocs reports it
        if not target.is_relative_to(_DOCS):
            found(target)
        return Path(os.path.relpath(_place(target), _place(source).parent)).as_posix()

    return _LINK.sub(relink, markdown)


def _place(source: Path) -> Path:
    if source.is_relative_to(_DOCS):
        return source
    place = _COPIES / source.relative_to(_ROOT)
    if source.is_dir():
        return place / "index.md"
    if source.suffix in _LANGUAGES:
        return place.with_name(f"{place.name}.md")
    return place


def _as_markdown(source: Path) -> str:
    title = f"# `{source.relative_to(_ROOT).as_posix()}`\n\n"
    if source.is_dir():
        names = sorted(one.name for one in source.iterdir() if not one.name.startswith((".", "_")))
        return title + "".join(f"- [{name}]({name})\n" for name in names)
    text = source.read_text("utf-8")
    if source.suffix == ".md":
        return text
    return f"{title}````{_LANGUAGES[source.suffix]}\n{text}````\n"
