"""What a site-packages folder holds that was installed from a folder on this machine."""

import ast
import json
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from msgspec import Struct

from abreast.checkout.ignored import is_environment
from abreast.git.caches import is_cache_path

_EXTENSION = re.compile(r"\.(?:cpython-[^.]+|pypy[^.]+|abi3)\.so$")
_SETUPTOOLS_MAPPING = re.compile(r"^MAPPING\b[^=\n]*= (\{.*\})$", re.MULTILINE)
_EDITABLES_MAPPING = re.compile(r"""\.map_module(\(['"].*['"]\))$""", re.MULTILINE)


class Install(Struct, frozen=True):
    name: str
    site: Path
    python: Path
    source: str
    is_editable: bool = True
    files: tuple[str, ...] = ()
    """What it put in `site`."""
    by_uv: bool = False

    def command(self, verb: str, *arguments: str) -> str:
        python = str(self.python)
        client = ["uv", "pip", verb, "--python", python] if self.by_uv else [python, "-m", "pip", verb]
        return shlex.join([*client, *arguments])

    def roots(self) -> list[str]:
        """The folders in its source that its modules are imported from."""
        if not self.is_editable:
            names = {file.split("/")[0] for file in self.files} - {".."}
            folders = (os.path.join(self.source, "src"), self.source)
            return [f for f in folders if any(os.path.exists(os.path.join(f, name)) for name in names)]
        if not self.files:
            return [self.source]
        roots = [line for file in self._own(".pth") for line in _text(file).splitlines() if line[:1] == "/"]
        for module, path in self.mapping().items():
            # A package may be kept in a folder of another name, which only the start-up hook can follow.
            stem, ending = path.removesuffix(".py").removesuffix("/__init__"), "/" + module.replace(".", "/")
            if stem.endswith(ending):
                roots.append(stem.removesuffix(ending))
        return list(dict.fromkeys(roots))

    def mapping(self) -> dict[str, str]:
        """Where the import hook of setuptools, hatchling or pdm finds each module."""
        found: dict[str, str] = {}
        for text in map(_text, self._own(".py") if self.is_editable else []):
            for literal in _SETUPTOOLS_MAPPING.findall(text):
                found.update(ast.literal_eval(literal))
            found.update(map(ast.literal_eval, _EDITABLES_MAPPING.findall(text)))
        return found

    def extensions(self) -> Iterator[str]:
        """Its compiled modules: those in `site`, then those that were built within its source."""
        yield from (str(self.site / file) for file in self.files if file.endswith(".so"))
        if not self.is_editable:
            return
        for top in dict.fromkeys(self.mapping().values() or self.roots()):
            for folder, folders, files in os.walk(top.removesuffix("/__init__.py")):
                folders[:] = [name for name in folders if _may_be_package(folder, name)]
                yield from (os.path.join(folder, file) for file in files if _EXTENSION.search(file))

    def _own(self, ending: str) -> list[Path]:
        return [self.site / file for file in self.files if file.endswith(ending) and "/" not in file]


def installs(site: Path, python: Path) -> Iterator[Install]:
    for record in sorted(site.glob("*.dist-info/direct_url.json")):
        try:
            origin = json.loads(_text(record))
            source, is_editable = origin["url"], bool(origin["dir_info"].get("editable"))
        except (ValueError, LookupError, TypeError):
            continue  # From an archive or a remote repository.
        files = tuple(line.rsplit(",", 2)[0] for line in _text(record.with_name("RECORD")).splitlines())
        by_uv = _text(record.with_name("INSTALLER")).strip() == "uv"
        name = record.parent.name.partition("-")[0]
        yield Install(_canonical(name), site, python, _folder(source), is_editable, files, by_uv)
    for link in sorted(site.glob("*.egg-link")):  # `setup.py develop`
        yield Install(_canonical(link.stem), site, python, _text(link).partition("\n")[0])


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _folder(url: str) -> str:
    return os.path.normpath(unquote(url.removeprefix("file://")))


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""  # pip may be replacing it.


def _may_be_package(folder: str, name: str) -> bool:
    if not name.isidentifier() or is_cache_path(name) or name in ("build", "target"):
        return False
    return not is_environment(Path(folder, name))
