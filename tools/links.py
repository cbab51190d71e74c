"""Write the repository's URL, set in book/_config.yml, into each lesson's set-up cell and links, and the README."""

import jupytext

from . import pairs, repository
from .lessons import ROOT, SCRIPTS


def main() -> None:
    url, readme = repository.url(), ROOT / "README.md"
    readme.write_text(repository.with_badges(readme.read_text(encoding="utf-8"), url), encoding="utf-8")
    for script in SCRIPTS:
        pairs.write_script(repository.with_set_up(jupytext.read(script), url), script)
    pairs.main([])
    print(f"The README and the lessons now point to {url or 'no repository'}.")


if __name__ == "__main__":
    main()
