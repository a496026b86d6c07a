"""Zip files whose bytes depend on the names and contents of their files, and on nothing else."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

_NEVER = {"__pycache__", ".DS_Store", "node_modules"}


def files_under(folder: Path, prefix: str, without: tuple[str, ...] = ()) -> dict[str, Path]:
    """The files by their name in a zip. `without` names entries at the top of the folder."""
    names = ((path, path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
    return {
        f"{prefix}{name.as_posix()}": path
        for path, name in names
        if name.parts[0] not in without and _NEVER.isdisjoint(name.parts)
    }


def write_zip(target: Path, files: Mapping[str, Path | bytes], *, append: bool = False) -> Path:
    with zipfile.ZipFile(target, "a" if append else "w") as archive:
        for name, content in sorted(files.items()):
            entry = zipfile.ZipInfo(name, date_time=(1980, 1, 1, 0, 0, 0))
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            data = content if isinstance(content, bytes) else content.read_bytes()
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED, compresslevel=6)
    return target
