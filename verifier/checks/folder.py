"""A run's files."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .encoding import MIB, Json, sha
from .findings import Report, need

IGNORED_FILES = (
    b".ds_store",
    b"icon\r",
    b"thumbs.db",
    b"ehthumbs.db",
    b"desktop.ini",
    b".directory",
    b".gitattributes",
)
IGNORED_FOLDERS = ("__MACOSX", ".AppleDouble", "@eaDir")


def is_ignored(entry: os.DirEntry[str]) -> bool:
    """Whether an operating system or Git left it."""
    if entry.is_dir(follow_symlinks=False):
        return entry.name in IGNORED_FOLDERS
    name = os.fsencode(entry.name)
    is_litter = name.lower() in IGNORED_FILES or name.startswith(b"._") or name.endswith(b":Zone.Identifier")
    return is_litter and entry.is_file(follow_symlinks=False)


class Folder:
    """A run's regular files, and which of them the evidence has named."""

    def __init__(self, path: Path, report: Report) -> None:
        self.path, self.report = path, report
        self.files: set[str] = set()
        self.named: set[str] = set()
        self.sources: set[str] = set()
        self.scan("")

    def scan(self, below: str) -> None:
        for entry in sorted(os.scandir(self.path / below), key=lambda entry: entry.name):
            name = below + entry.name
            if name == ".git" or is_ignored(entry):
                continue
            if entry.is_file(follow_symlinks=False):
                self.files.add(name)
            elif not entry.is_dir(follow_symlinks=False) or name.count("/") > 1:
                self.report.add("irregular_file", name, "it is a link, a device or a folder that is too deep")
            elif below == "sources/":
                self.sources.add(name)
            else:
                self.scan(name + "/")

    def read(self, name: str, code: str = "missing_file") -> bytes:
        need(name in self.files, code, f"{name} is not there")
        self.named.add(name)
        return (self.path / name).read_bytes()

    def blob(self, digest: str) -> bytes:
        data = self.read(f"blobs/{digest}")
        need(sha(data) == digest, "changed_blob", f"the blob {digest} doesn't hash to its name")
        return data

    def payload(self, payload: str | Json) -> bytes:
        if isinstance(payload, str):
            return payload.encode()
        data = self.blob(payload["blob"])
        need(len(data) == payload["bytes"] <= 64 * MIB, "changed_blob", "a payload doesn't have its stated size")
        return data

    def check_nothing_else(self, is_open: bool, awaits_closing: bool, has_episodes: bool) -> None:
        for name in sorted((self.files | self.sources) - self.named):
            if (is_open or awaits_closing) and name.endswith(".partial") and name in self.files:
                continue
            # Evidence that couldn't be followed may well name a blob.
            if re.fullmatch("blobs/[0-9a-f]{64}", name) and (is_open or self.report.unfollowed):
                with self.report.checking(name):
                    self.blob(name.removeprefix("blobs/"))
                continue
            code = "unexpected_episode" if has_episodes and name.startswith("episodes/") else "unexpected_file"
            self.report.add(code, name, "nothing names it")
