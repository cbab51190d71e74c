"""The file format: a NumPy .npz archive of plain arrays, one of which holds a JSON header."""

import io
import json
import os
import shutil
import stat
import uuid
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]
FilePath = str | os.PathLike[str]
FORMAT_VERSION = 2
_HEADER = "l2c_course"


def to_json(value: Any) -> str:
    return json.dumps(value, default=lambda number: number.tolist())


def write_atomically(path: FilePath, contents: bytes) -> None:
    """Write a draft beside `path`, and move it there once it is whole. An older file passes on its permissions."""
    path = Path(path).expanduser().resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist.")
    older = path.stat() if path.exists() else None
    if older and not path.is_file():
        raise FileExistsError(f"{path} is a folder or a device. Give the name of a file.")
    # Moving a file asks only the folder's permission, and an administrator may write anywhere.
    if older and not (
        older.st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH) and os.access(path, os.W_OK)
    ):
        raise PermissionError(f"{path} is read-only. Save under another name, or make it writable.")
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        draft.touch(0o600 if older else 0o666, exist_ok=False)
        with draft.open("wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        if older:
            _take_permissions(draft, path, older)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _take_permissions(draft: Path, path: Path, older: os.stat_result) -> None:
    shutil.copystat(path, draft)
    os.utime(draft)
    if hasattr(os, "chown"):
        with suppress(PermissionError):  # Only an administrator can give a file away.
            os.chown(draft, -1, older.st_gid)
            os.chown(draft, older.st_uid, -1)
        if draft.stat().st_gid != older.st_gid:  # Another group must not inherit the older one's rights.
            draft.chmod(older.st_mode & ~stat.S_IRWXG)


def write(path: FilePath, header: dict[str, Any], arrays: Arrays) -> None:
    members: dict[str, Any] = {_HEADER: to_json({"version": FORMAT_VERSION} | header).encode(), **arrays}
    contents = io.BytesIO()
    np.savez(contents, **members)
    write_atomically(path, contents.getvalue())


def read(path: FilePath) -> tuple[dict[str, Any], Arrays]:
    with Path(path).expanduser().open("rb") as file:
        try:
            members = np.lib.npyio.NpzFile(file, allow_pickle=False)
            header = json.loads(members[_HEADER].item())
            version, arrays = header["version"], {name: members[name] for name in members if name != _HEADER}
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError, OSError, NotImplementedError) as error:
            message = f"{path} is cut short, damaged, or was not written by l2c_course.save ({error})."
            raise ValueError(message) from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version}, and this l2c_course reads up to {FORMAT_VERSION}. Update it."
        )
    return header, arrays


def agree(found: np.ndarray, saved: np.ndarray) -> bool:
    """Equality up to the round-off by which machines differ, with each column measured against its own size."""
    if found.shape != saved.shape:
        return False
    precision = 1e-5 if np.float32 in (found.dtype, saved.dtype) else 1e-10
    sizes = np.abs(np.nan_to_num(np.atleast_1d(saved), posinf=0, neginf=0)).max(axis=0, initial=0)
    return bool(np.isclose(found, saved, rtol=0, atol=precision * sizes, equal_nan=True).all())
