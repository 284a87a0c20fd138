"""Remembers clang-tidy's verdicts, under the user's cache folder.

A key covers what is known before a run: the tool, its settings, the flags and the file. Under a key
lies a stamp for each set of headers that the file was checked with. Stamps name no checkout and no
build folder, so every clone shares them. It is always safe to delete them.
"""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Verdict:
    passed: bool
    output: str


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


class Cache:
    def __init__(self, places: dict[str, Path]) -> None:
        """`places` names the folders whose paths differ from clone to clone."""
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.folder = home / "warpfold" / "clang-tidy"
        # The longest path goes first, since a build folder may lie in the checkout.
        self.places = sorted(
            ((f"<{name}>", str(path)) for name, path in places.items()),
            key=lambda place: -len(place[1]),
        )
        self.digests: dict[str, str | None] = {}

    def portable(self, text: str) -> str:
        for name, path in self.places:
            text = text.replace(f"{path}/", f"{name}/")
        return text

    def local(self, text: str) -> str:
        for name, path in self.places:
            text = text.replace(f"{name}/", f"{path}/")
        return text

    def key(self, parts: Iterable[str]) -> str:
        """`parts` are words or texts; a word may end in one of the places."""
        return digest("\0".join(self.portable(f"{part}/") for part in parts).encode())

    def find(self, key: str) -> Verdict | None:
        for path in (self.folder / key).glob("*.json"):
            try:
                stamp = json.loads(path.read_bytes())
            except (OSError, ValueError):
                continue
            if all(self._digest(name) == value for name, value in stamp["inputs"].items()):
                return Verdict(stamp["passed"], self.local(stamp["output"]))
        return None

    def store(self, key: str, verdict: Verdict, inputs: Iterable[Path], started: float) -> None:
        """Keeps nothing if an input has changed since `started`, or the folder is not writable."""
        digests = {}
        try:
            for path in sorted(inputs):
                digests[self.portable(str(path))] = digest(path.read_bytes())
                if path.stat().st_ctime >= started:
                    return
            output = self.portable(verdict.output)
            stamp = json.dumps({"inputs": digests, "passed": verdict.passed, "output": output})
            folder = self.folder / key
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as draft:
                draft.write(stamp)
            Path(draft.name).replace(folder / f"{digest(stamp.encode())}.json")
        except OSError:
            return

    def _digest(self, name: str) -> str | None:
        if name not in self.digests:
            path = Path(self.local(name))
            self.digests[name] = digest(path.read_bytes()) if path.is_file() else None
        return self.digests[name]
