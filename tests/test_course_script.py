"""What course.py decides, with the installers replaced by a recorder. tests/installs/ runs the real thing."""

import platform
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path, PureWindowsPath

import pytest
from lesson_files import ROOT

import course
from tools import environment, platforms


class Recording(environment.Environment):
    def __init__(self, root, **settings):
        super().__init__(root)
        self.settings, self.done, self.failing = settings, [], ()

    def pip_settings(self):
        return self.settings

    def call(self, *arguments, folder=None, **variables):
        self.done.append(" ".join(arguments))
        return int(arguments[0] in self.failing)


@pytest.fixture
def recording(tmp_path, monkeypatch):
    for name in ("pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    made = Recording(tmp_path)

    def create(path, **options):
        made.done.append("venv")
        made.scripts.mkdir(parents=True, exist_ok=True)
        made.python.touch()

    monkeypatch.setattr(venv, "create", create)
    return made


def test_only_what_is_new_is_installed(recording):
    recording.install(course.FOR_STUDENTS)
    first = " ".join(recording.done)
    assert "--no-deps neuromancer==1.5.6 " in first and "onnxruntime" in first and "playwright" not in first
    recording.install(course.FOR_AUTHORS)
    (recording.root / "constraints.txt").write_text("numpy==2.0.0")
    recording.install(course.FOR_AUTHORS)
    assert recording.done.count("venv") == 1 and len(recording.done) == 10
    recording.install(course.FOR_STUDENTS)
    assert len(recording.done) == 10


def test_a_failed_install_starts_again_and_pip_stands_in_for_uv(recording):
    recording.failing = ("uv", "pip")
    with pytest.raises(SystemExit):
        recording.install(course.FOR_STUDENTS)
    recording.failing = ("uv",)
    recording.install(course.FOR_STUDENTS)
    assert recording.done.count("venv") == 2 and recording.done[-1].startswith("pip install")


@pytest.mark.skipif(Path("/proc/driver/nvidia").exists(), reason="This computer has the driver.")
@pytest.mark.parametrize(
    ("system", "driver", "settings", "cpu"),
    [
        ("linux", None, {"timeout": "60"}, True),
        ("linux", "/usr/bin/nvidia-smi", {}, False),
        ("linux", None, {"index-url": "https://example.org"}, False),
        ("linux", None, {"find-links": "/wheels"}, False),
        ("darwin", None, {}, False),
    ],
)
def test_the_cpu_build_is_taken_only_where_it_serves(recording, monkeypatch, system, driver, settings, cpu):
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr(shutil, "which", lambda name: driver)
    recording.settings = settings
    recording.install(course.FOR_STUDENTS)
    assert ("--torch-backend cpu" in recording.done[-1]) == cpu


def test_uv_looks_where_pip_would(monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://example.org/simple?a=b")
    monkeypatch.setenv("PIP_FIND_LINKS", "/one /two")
    here = environment.Environment(ROOT)
    here.python = Path(sys.executable)
    found = environment.uv_settings(here.pip_settings())
    assert (found["UV_DEFAULT_INDEX"], found["UV_FIND_LINKS"]) == (
        "https://example.org/simple?a=b",
        "/one,/two",
    )


def test_the_environment_keeps_within_the_path_limit_of_windows():
    deepest = max(len(str(path.relative_to(sys.prefix))) for path in Path(sys.prefix).rglob("torch-*/**/*"))
    in_site_packages = deepest - len(str(Path(sysconfig.get_path("purelib")).relative_to(sys.prefix)))
    assert in_site_packages + len(str(PureWindowsPath("/Lib/site-packages"))) <= environment.DEEPEST_FILE
    assert environment.place(Path("/course"), windows=True) == Path("/course/.venv")
    assert environment.place(Path("/" + "deep/" * 15), windows=True).parent == Path.home() / ".l2c"


@pytest.mark.parametrize(
    ("system", "machine", "python", "advice"),
    [
        ("darwin", "arm64", "3.12", None),
        ("linux", "aarch64", "3.13", None),
        ("darwin", "x86_64", "3.12", "Intel Macs(.|\n)*docker run"),
        ("linux", "armv7l", "3.12", "64-bit Linux"),
        ("linux", "x86_64", "3.15", "this is 3.15(.|\n)*python3.14 course.py lab"),
        ("linux", "x86_64", "3.9", "this is 3.9"),
    ],
)
def test_a_computer_without_builds_is_told_before_any_download(monkeypatch, system, machine, python, advice):
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(platform, "python_version_tuple", lambda: (*python.split("."), "0"))
    monkeypatch.setattr(platform, "mac_ver", lambda: ("15.1", "", ""))
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.36"))
    monkeypatch.setattr(environment, "Environment", None)
    if advice is None:
        assert platforms.obstacle() is None
    else:
        with pytest.raises(SystemExit, match=advice):
            course.main(["lab"])


def test_an_unknown_command_prints_the_usage():
    result = subprocess.run([sys.executable, ROOT / "course.py", "lba"], capture_output=True, text=True)
    assert result.returncode == 2 and "python course.py lab" in result.stdout
