"""The course's own Python environment: making it, filling it, and running tools in it."""

import ast
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

CPU_INDEX = "https://download.pytorch.org/whl/cpu"
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "WANDB_MODE": "disabled", "WANDB_ERROR_REPORTING": "false"}
# Windows refuses paths of over 259 characters, and a licence in torch lies this deep inside an environment.
LONGEST_PATH, DEEPEST_FILE = 259, 195
# uv installs three times as fast as pip, but does not read pip's settings. These are its names for them.
_IN_UV = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_INDEX",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}
_SOURCES = ("index-url", "extra-index-url", "find-links", "no-index")
_UV_SOURCES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")


def place(root: Path, windows: bool = os.name == "nt") -> Path:
    """.venv in the course's folder or, if that is too deep for Windows, a short folder in the user's home."""
    if windows and len(str(root / ".venv")) + DEEPEST_FILE > LONGEST_PATH:
        return Path.home() / ".l2c" / hashlib.sha256(bytes(root)).hexdigest()[:8]
    return root / ".venv"


def requirements(root: Path, extras: set[str]) -> tuple[list[str], list[str]]:
    """What to install with its dependencies, and what without. pyproject.toml says why NeuroMANCER is apart."""
    project = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    wanted = list(project["dependencies"])
    for extra in sorted(extras):
        wanted += project["optional-dependencies"][extra]
    apart = [line for line in wanted if line.startswith("neuromancer")]
    return [line for line in wanted if line not in apart], [line.split(";")[0] for line in apart]


def wants_cpu_index(pip_settings: dict[str, str]) -> bool:
    """On Linux, PyPI's torch brings gigabytes of CUDA, which is waste without a driver."""
    driver = Path("/proc/driver/nvidia").exists() or shutil.which("nvidia-smi")
    own_source = any(map(pip_settings.get, _SOURCES)) or any(map(os.environ.get, _UV_SOURCES))
    return sys.platform == "linux" and not driver and not own_source


def uv_settings(pip_settings: dict[str, str]) -> dict[str, str]:
    """The environment variables under which uv looks for packages where pip would."""
    variables = {_IN_UV[name]: value for name, value in pip_settings.items() if name in _IN_UV}
    if "UV_FIND_LINKS" in variables:
        variables["UV_FIND_LINKS"] = ",".join(variables["UV_FIND_LINKS"].split())
    if "UV_INDEX" in variables:
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # pip's rule: the best version of all sources.
    return variables


class Environment:
    def __init__(self, root: Path) -> None:
        self.root, self.folder = root, place(root)
        self.scripts = self.folder / ("Scripts" if os.name == "nt" else "bin")
        self.python = self.scripts / ("python.exe" if os.name == "nt" else "python")
        # Written after an install has finished, so that its absence marks an interrupted one.
        self.stamp = self.folder / "installed.json"

    def call(self, *arguments: str, folder: Path | None = None, **variables: str) -> int:
        """Run `python -m <arguments>` in the environment, and return its exit status."""
        path = os.pathsep.join([str(self.scripts), os.environ.get("PATH", "")])
        environment = {**os.environ, **NO_TELEMETRY, **variables, "PATH": path}
        process = subprocess.Popen([self.python, "-m", *arguments], cwd=folder or self.root, env=environment)
        interrupted = False
        while process.returncode is None:
            try:
                process.wait()
            except KeyboardInterrupt:
                interrupted = True  # The tool gets Ctrl-C too, and JupyterLab asks before it shuts down.
        if interrupted:
            sys.exit(process.returncode)
        return process.returncode

    def run(self, *arguments: str, folder: Path | None = None, **variables: str) -> None:
        """As `call`, but stop if it fails."""
        if status := self.call(*arguments, folder=folder, **variables):
            sys.exit(status)

    def install(self, extras: set[str]) -> None:
        """Bring the environment up to date. One that is half made, or was made in another folder, is made anew."""
        declared = b"".join((self.root / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
        digest = hashlib.sha256(declared).hexdigest()
        found = json.loads(self.stamp.read_bytes()) if self.stamp.exists() and self.python.exists() else {}
        usable = found.get("root") == str(self.root)
        if usable and found["digest"] == digest and extras <= set(found["extras"]):
            return
        print(f"Installing the course into {self.folder}. The first time takes a minute or more.", flush=True)
        self.stamp.unlink(missing_ok=True)
        if not usable:
            venv.create(self.folder, clear=True, with_pip=True, symlinks=os.name != "nt")
        self._fill(extras)
        self.stamp.write_text(
            json.dumps({"root": str(self.root), "digest": digest, "extras": sorted(extras)})
        )

    def pip_settings(self) -> dict[str, str]:
        """What pip's files and environment variables say, by the name of the option."""
        listing = subprocess.check_output([self.python, "-m", "pip", "config", "list"], text=True)
        entries = dict(line.split("=", 1) for line in listing.splitlines() if "=" in line)
        settings = {}
        for section in ("global.", "install.", ":env:."):  # A later one overrides an earlier one.
            for key, value in entries.items():
                if key.startswith(section):
                    settings[key.removeprefix(section)] = ast.literal_eval(value)
        return settings

    def _fill(self, extras: set[str]) -> None:
        whole, bare = requirements(self.root, extras)
        steps = [["--constraint", "constraints.txt", *whole], ["--no-deps", *bare, "--editable", "."]]
        settings = self.pip_settings()
        cpu = wants_cpu_index(settings)
        # Both choose torch's CPU build where it is offered beside the CUDA one.
        uv = ["uv", "pip", "install", "--python", str(self.python), "--compile-bytecode"]
        uv += ["--torch-backend", "cpu"] if cpu else []
        pip = ["pip", "install", *(["--extra-index-url", CPU_INDEX] if cpu else [])]
        if "no-index" not in settings:
            has_uv = self.call("pip", "install", "--quiet", "--constraint", "constraints.txt", "uv") == 0
            if has_uv and all(
                self.call(*uv, *step, folder=None, **uv_settings(settings)) == 0 for step in steps
            ):
                return
            print("uv could not install the course. Trying pip, which takes longer.", flush=True)
        for step in steps:
            self.run(*pip, *step)
