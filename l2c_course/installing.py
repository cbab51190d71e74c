"""The libraries that the course needs: naming a missing extra, and installing what a notebook lacks.

A lesson's set-up cell calls this before those libraries exist, so it imports none of them.
"""

import importlib
import subprocess
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from . import _plum


def require(extra: str, *modules: str) -> None:
    """Raise an error that names the install command, unless the modules can be imported."""
    for module in modules:
        if not find_spec(module):
            second = "".join(f", then pip install --no-deps {each}" for each in _needed(extra)[1])
            raise ModuleNotFoundError(
                f'{module} is missing. In the course\'s folder, run pip install ".[{extra}]"{second}. '
                f'Or, in a notebook: l2c_course.installing.complete("{extra}").',
                name=module,
            )


def complete(*extras: str) -> None:
    """Install whatever the package and these extras lack. No library that is present is replaced."""
    whole, bare = ([line for line in lines if not _present(line)] for lines in _needed(*extras))
    if whole or bare:
        _install(whole, bare)
    if "neuromancer" in extras:
        _plum.mend()


def _install(whole: list[str], bare: list[str]) -> None:
    names = ", ".join(Requirement(line).name for line in whole + bare)
    print(f"Installing {names}. This can take a minute or two.", flush=True)
    with TemporaryDirectory() as folder:
        pins = Path(folder, "present.txt")
        pins.write_text("\n".join(_pins()), encoding="utf-8")
        if whole:
            _pip("--constraint", str(pins), *whole)
        if bare:
            _pip("--no-deps", *bare)
    importlib.invalidate_caches()
    print("Done.")


def _needed(*extras: str) -> tuple[list[str], list[str]]:
    """What to install with its dependencies, and what without: NeuroMANCER declares some that it never imports."""
    offered = metadata.metadata("l2c-course").get_all("Provides-Extra") or []
    if unknown := set(extras) - set(offered):
        raise ValueError(f"The course has no extra {unknown.pop()!r}. It has {', '.join(offered)}.")
    whole, bare = [], []
    for each in map(Requirement, metadata.requires("l2c-course") or []):
        line = f"{each.name}{each.specifier}" if not each.extras else str(each).split(";")[0]
        if each.name == "neuromancer":
            bare += [line] if "neuromancer" in extras else []
        elif not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in extras):
            whole.append(line)
    return whole, bare


def _present(line: str) -> bool:
    return any(metadata.distributions(name=Requirement(line).name))


def _pins() -> list[str]:
    """Each installed library at its version. "===" also takes the odd version numbers of system packages."""
    names = {canonicalize_name(each.name) for each in metadata.distributions() if each.name}
    return [f"{name}==={metadata.version(name)}" for name in sorted(names)]


def _pip(*arguments: str) -> None:
    """Run pip, and show what it fetches. A notebook would not show the output of another process."""
    command, lines = [sys.executable, "-m", "pip", "install", *arguments], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as pip:
        for line in pip.stdout or ():
            lines.append(line)
            if line.startswith(("Collecting", "Installing")):
                print(line.split(" (from")[0].strip()[:100], flush=True)
    if pip.returncode:
        raise RuntimeError("pip could not add to the libraries that are present:\n" + "".join(lines[-25:]))
