"""What in the lessons and the README depends on the repository's URL, which is set in book/_config.yml."""

import json
import re

import nbformat
import yaml
from nbformat import NotebookNode

from .lessons import BOOK, START, code_cells, tags

SET_UP = """\
# Set-up: this installs the course on Colab, and does nothing where it is installed.
import importlib.util
import subprocess
import sys

REPOSITORY = {url}
if not importlib.util.find_spec("l2c_course"):
    if not REPOSITORY:
        raise RuntimeError("Put the course's git URL in REPOSITORY, or use course.py.")
    print("Fetching the course.", flush=True)
    command = [sys.executable, "-m", "pip", "install", "--no-deps"]
    command += [f"git+{{REPOSITORY}}", "lazy-loader"]
    pip = subprocess.run(command, capture_output=True, text=True)
    if pip.returncode:
        raise RuntimeError(pip.stderr)
    importlib.invalidate_caches()
importlib.import_module("l2c_course.installing").complete({extras})"""

# A lesson needs an extra if its code matches the pattern.
_EXTRAS = {"neuromancer": r"^from neuromancer|\bhandover\.", "onnx": r"\bonnxruntime\b|\.onnx\b"}
_BADGES = re.compile(r"(?<=<!-- launch -->\n).*?(?=\n<!-- /launch -->)", re.DOTALL)


def configuration() -> dict:
    return yaml.safe_load((BOOK / "_config.yml").read_text(encoding="utf-8"))


def url() -> str:
    found = configuration()["repository"]["url"] or ""
    if found and not re.fullmatch(r"(https?|ssh|file)://\S+", found):
        raise SystemExit(
            f"repository.url in book/_config.yml must start with https://, ssh:// or file://: {found}"
        )
    return found


def github_name(url: str) -> str | None:
    """ "owner/name" for a repository on GitHub, the only host from which Colab opens notebooks."""
    match = re.fullmatch(r"https://github\.com/([\w.-]+/[\w.-]+?)(\.git)?/?", url)
    return match[1] if match else None


def badges(url: str) -> str:
    name, branch = github_name(url), configuration()["repository"]["branch"]
    if not name:
        return (
            "To get Colab and Binder links, put the course on GitHub, set `repository.url` in `book/_config.yml`, "
            "and run `python course.py link`."
        )
    first = f"notebooks/{START.stem}.ipynb"
    return (
        f"[Open in Colab](https://colab.research.google.com/github/{name}/blob/{branch}/{first}) · "
        f"[Launch on Binder](https://mybinder.org/v2/gh/{name}/{branch}?urlpath=lab/tree/{first})"
    )


def with_badges(page: str, url: str) -> str:
    return _BADGES.sub(lambda _: badges(url), page)


def with_set_up(notebook: NotebookNode, url: str) -> NotebookNode:
    """Make the first code cell the set-up cell for `url`."""
    place = next(index for index, cell in enumerate(notebook.cells) if cell.cell_type == "code")
    if "set-up" not in tags(notebook.cells[place]):
        notebook.cells.insert(place, nbformat.v4.new_code_cell(metadata={"tags": ["set-up", "remove-cell"]}))
    code = "\n".join(cell.source for cell in code_cells(notebook)[1:])
    extras = [json.dumps(name) for name, sign in _EXTRAS.items() if re.search(sign, code, re.MULTILINE)]
    notebook.cells[place].source = SET_UP.format(url=json.dumps(url), extras=", ".join(extras))
    return notebook


def _web_root(url: str) -> str | None:
    """Where a browser finds the repository's files, on GitHub and on GitLab."""
    if not url.startswith("http"):
        return None
    return f"{url.rstrip('/').removesuffix('.git')}/blob/{configuration()['repository']['branch']}"


def online_links(text: str, url: str) -> str:
    """Links that work without the other files. One to a lesson also stays local, for the reader's own copy."""
    if not (root := _web_root(url)):
        return text
    lessons = root.replace("https://github.com/", "https://colab.research.google.com/github/")
    text = re.sub(r"\]\((\d\d\w*\.ipynb)\)", rf"](\1) ([online]({lessons}/notebooks/\1))", text)
    return text.replace("](../book/", f"]({root}/book/")


def local_links(text: str, url: str) -> str:
    """The inverse of `online_links`."""
    if not (root := _web_root(url)):
        return text
    return re.sub(r" \(\[online\]\(\S+\.ipynb\)\)", "", text).replace(f"]({root}/book/", "](../book/")
