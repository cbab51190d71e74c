"""Run a student's cells in a kernel of their own, and record each check's verdict as it is given."""

import json
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

from jupyter_client.manager import start_new_kernel

# A verdict goes to a file at once, so that nothing which happens later can change or lose it.
_RECORDER = """
def _record_checks(path, folder):
    import json, sys
    from l2c_course import exercises
    unrecorded = exercises.check

    def check(number, answer):
        result = unrecorded(number, answer)
        with open(path, "a") as file:
            file.write(json.dumps([result.number, result.status]) + "\\n")
        return result

    exercises.check = exercises.judging.check = check
    sys.path.append(folder)  # for a student's own modules, handed in beside the notebook
_record_checks({path!r}, {folder!r})
"""
_CHECK = "__import__('l2c_course.exercises').exercises.check({!r}, {})"
_MOST_CRASHES = 3
_SECONDS_TO_STOP = 5
# Once time has run out, each further cell gets this share of it. All of them together get as long again.
_SHARE_AFTER_TIMEOUT = 0.25


@dataclass
class Record:
    """The verdicts of the student's own checks in turn, those on the functions as they stand at the end, and notes."""

    seen: list[tuple[str, str]] = field(default_factory=list)
    at_end: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Crash(Exception):
    """The kernel died, or could not be interrupted."""


class Kernel:
    def __init__(self, scratch: str, beside: Path) -> None:
        silent: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        variables = os.environ | {"MPLBACKEND": "agg", "PYTHONDONTWRITEBYTECODE": "1"}
        self.manager, self.client = start_new_kernel(cwd=scratch, env=variables, **silent)
        self._log, self._read = Path(scratch, ".verdicts"), 0
        self._log.write_text("")
        self.run(_RECORDER.format(path=str(self._log), folder=str(beside.resolve())), seconds=60)

    def run(self, code: str, seconds: float) -> str | None:
        """What went wrong, if anything. Code that is still running after `seconds` is interrupted."""
        request = self.client.execute(code, allow_stdin=False, stop_on_error=False)
        if reply := self._reply(request, seconds):
            return reply.get("ename")
        self.manager.interrupt_kernel()
        if not self._reply(request, _SECONDS_TO_STOP):
            raise Crash("it would not stop")
        return "time ran out"

    def _reply(self, request: str, seconds: float) -> dict | None:
        deadline = monotonic() + seconds
        while monotonic() < deadline:
            try:
                reply = self.client.get_shell_msg(timeout=0.2)
            except Empty:
                if not self.manager.is_alive():
                    raise Crash("the kernel died") from None
                continue
            if reply["parent_header"].get("msg_id") == request:
                return reply["content"]
        return None

    def new_verdicts(self) -> list[tuple[str, str]]:
        lines = self._log.read_text().splitlines()[self._read :]
        self._read += len(lines)
        return [tuple(json.loads(line)) for line in lines]

    def close(self) -> None:
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)


def rerun(cells: list[str], functions: dict[str, str | None], beside: Path, seconds: float) -> Record:
    """Run the cells past any error. If one kills the kernel, start again without it.

    `functions` names the function of each exercise, or None for a question.
    Functions that no check has passed are checked at the end.
    """
    record, remaining = Record(), dict(enumerate(cells, 1))
    for _ in range(_MOST_CRASHES + 1):
        with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            kernel = Kernel(scratch, beside)
            try:
                if _run_cells(kernel, remaining, seconds, record):
                    _check_at_end(kernel, functions, seconds, record)
                    break
            finally:
                kernel.close()
        if functions.keys() <= _passed(record):
            break
    record.notes = list(dict.fromkeys(record.notes))
    return record


def _passed(record: Record) -> set[str]:
    return {label for label, status in record.seen if status == "passed"}


def _run_cells(kernel: Kernel, cells: dict[int, str], seconds: float, record: Record) -> bool:
    """Whether the kernel survived. A cell that it did not survive is taken out of `cells`."""
    began = monotonic()
    for place, code in list(cells.items()):
        spent = monotonic() - began
        if spent >= 2 * seconds:
            record.notes.insert(0, f"Time ran out before code cell {place}.")
            break
        try:
            if error := kernel.run(code, max(seconds - spent, _SHARE_AFTER_TIMEOUT * seconds)):
                record.notes.append(f"Code cell {place}: {error}.")
        except Crash as crash:
            record.notes.insert(0, f"Code cell {place}: {crash}.")
            del cells[place]
            return False
        finally:
            record.seen += kernel.new_verdicts()
    return True


def _check_at_end(kernel: Kernel, functions: dict[str, str | None], seconds: float, record: Record) -> None:
    for label in [each for each in functions if functions[each] and each not in _passed(record)]:
        try:
            kernel.run(_CHECK.format(label, functions[label]), _SHARE_AFTER_TIMEOUT * seconds)
        except Crash as crash:
            record.notes.insert(0, f"Checking {label}: {crash}.")
            return
        record.at_end.update(kernel.new_verdicts())
