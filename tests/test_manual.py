"""Every Python block of the manual runs as it stands. Those of one page run in turn, as one script."""

import re
import subprocess
import sys

import pytest
from lesson_files import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("book/*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    files = re.findall(r"`([\w.]+)`:\n\n```text\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    for name, contents in [*files, ("example.py", "\n".join(blocks(page)))]:
        (tmp_path / name).write_text(contents, encoding="utf-8")
    subprocess.run([sys.executable, "example.py"], cwd=tmp_path, check=True)
