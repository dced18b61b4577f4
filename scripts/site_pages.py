"""A MkDocs hook that lays the site out like the repository.

Pages link to the README and to examples by relative paths, as a code host needs. MkDocs sees only
docs/, so by itself it would find those links broken.
"""

from __future__ import annotations

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[1]
PAGES = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**/*.*")
LISTINGS = ("LICENSE", "examples/*.py", "examples/*/pyproject.toml", "examples/*/src/*/*.py")


class Listing(File):
    """A file of source, shown as a page."""

    def is_documentation_page(self) -> bool:
        return True


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """The theme's files, and the repository's under their own paths."""
    found = [file for file in files if file.src_dir != config.docs_dir]
    for name in _matching(PAGES):
        found.append(File(name, str(ROOT), config.site_dir, config.use_directory_urls))
    for name in _matching(LISTINGS):
        path = ROOT / name
        page = f"# `{name}`\n\n````{path.suffix[1:]}\n{path.read_text('utf-8')}````\n"
        found.append(Listing.generated(config, name, content=page))
    return Files(found)


def _matching(patterns: tuple[str, ...]) -> list[str]:
    return [path.relative_to(ROOT).as_posix() for each in patterns for path in ROOT.glob(each)]
