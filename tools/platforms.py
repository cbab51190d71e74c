"""Which computers the pinned libraries have builds for, and what to do on the others."""

from __future__ import annotations

import platform
import sys
import sysconfig

# `python tests/installs/resolve.py` shows that these have wheels of everything. For 3.15, onnxruntime has none.
# The older ones stay because Colab and class servers lag behind.
PYTHONS = ("3.11", "3.12", "3.13", "3.14")
OLDEST_MACOS = 14
OLDEST_GLIBC = (2, 28)

_ELSEWHERE = """\
Use Colab or Binder (see book/install.md), or run the course in Linux under Docker:

  docker run -it -p 127.0.0.1:8888:8888 -v "$PWD":/course -w /course python:3.14 \\
      python course.py lab --ip 0.0.0.0 --allow-root"""

_OTHER_PYTHON = """\
Install Python 3.14 from python.org, and run `python3.14 course.py lab` (on Windows, `py -3.14 course.py lab`).
Or, if you have uv: `uv run --no-project --python 3.14 course.py lab`."""


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".")[:2] if part.isdigit())


def obstacle() -> str | None:
    """Why this computer and Python cannot install the course, with a way that works. None if they can."""
    python, system, machine = ".".join(platform.python_version_tuple()[:2]), sys.platform, platform.machine()
    if system == "darwin" and machine != "arm64":
        return (
            "PyTorch has no builds for Intel Macs. If yours has Apple silicon, this Python is an Intel one: "
            f"install a native one from python.org. Otherwise:\n{_ELSEWHERE}"
        )
    if system == "darwin" and _numbers(platform.mac_ver()[0]) < (OLDEST_MACOS,):
        return f"PyTorch needs macOS {OLDEST_MACOS} or later.\n{_ELSEWHERE}"
    if system == "win32" and sysconfig.get_platform() != "win-amd64":
        return 'On Windows the course needs the "64-bit" Python of python.org, which Arm computers run too.'
    if system not in ("darwin", "win32"):
        library, version = platform.libc_ver()
        if machine not in ("x86_64", "aarch64") or library != "glibc" or _numbers(version) < OLDEST_GLIBC:
            return f"PyTorch needs a 64-bit Linux with glibc 2.28 or later.\n{_ELSEWHERE}"
    if python not in PYTHONS:
        return (
            f"The course needs Python {PYTHONS[0]} to {PYTHONS[-1]}, and this is {python}.\n{_OTHER_PYTHON}"
        )
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        return f"The course needs the ordinary build of Python, not the free-threaded one.\n{_OTHER_PYTHON}"
    return None
