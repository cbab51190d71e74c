"""Show that the whole course resolves from wheels alone, on each platform and Python that course.py accepts.

python tests/installs/resolve.py
"""

import os
import subprocess
import sys
from itertools import product
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))
from course import FOR_AUTHORS  # noqa: E402
from tools import environment, platforms  # noqa: E402

PLATFORMS = [
    "x86_64-pc-windows-msvc",
    "aarch64-apple-darwin",
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
]


def resolved(requirements, platform, python, *options):
    """The number of distributions, or the reason why there are none."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--only-binary", ":all:", *options]
    command += ["--constraint", "constraints.txt", "--python-platform", platform, "--python-version", python]
    variables = os.environ | {"MACOSX_DEPLOYMENT_TARGET": f"{platforms.OLDEST_MACOS}.0"}
    uv = subprocess.run(
        command, input="\n".join(requirements), cwd=ROOT, env=variables, capture_output=True, text=True
    )
    return uv.stderr if uv.returncode else sum("==" in line for line in uv.stdout.splitlines())


if __name__ == "__main__":
    whole, bare = environment.requirements(ROOT, FOR_AUTHORS)
    alone, failed = environment.requirements(ROOT, set())[0], False
    for target in product(PLATFORMS, platforms.PYTHONS):
        counts = resolved(alone, *target), resolved(whole, *target), resolved(bare, *target, "--no-deps")
        failed |= not all(isinstance(count, int) for count in counts)
        print(
            "{:24} {}: the package needs {}, the whole course {} and {} without dependencies".format(
                *target, *counts
            )
        )
    sys.exit(failed)
