"""Which files' functions are watched, and how a function or a class is found again."""

import functools
import inspect
import sys
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any

INSTALLED = {"site-packages", "dist-packages"}
FOREIGN = ("torch", "triton", "helion")  # their own kernels, and those that they generate
SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@dataclass(frozen=True)
class Name:
    file: Path
    name: str  # qualified


class Places:
    def __init__(self, project: Path) -> None:
        self._project = project
        self._homes: set[Path] = set()
        self.watched: dict[str, bool] = {}  # by a code object's file name

    def add_kernel(self, function: Any) -> None:
        if (kernel := self.kernel(function)) and (home := self.home(kernel.file)) not in self._homes:
            self._homes.add(home)
            self.watched.clear()

    def kernel(self, function: Any) -> Name | None:
        file = resolved(function.__code__.co_filename)
        foreign = (function.__module__ or "").partition(".")[0] in FOREIGN
        return Name(file, function.__name__) if file and not foreign else None

    def home(self, file: Path) -> Path:
        """Its outermost package. The lone files of the project have that as their home."""
        return _package(file) or (self._project if self._in_project(file) else file)

    def watches(self, name: str) -> bool:
        if name not in self.watched:
            file = resolved(name)
            self.watched[name] = file is not None and (self._in_project(file) or self.home(file) in self._homes)
        return self.watched[name]

    def serves(self, caller: Path, kernel: Path) -> bool:
        """Whether a file is part of the library that a kernel belongs to, and not one of its users."""
        return caller == kernel or (self.home(caller) == self.home(kernel) and not _is_a_user(caller))

    def name_of(self, thing: Any) -> Name | None:
        """Of a class or a function, perhaps a decorated one, that its module has under its own name."""
        inner = getattr(thing, "fn", thing) if type(thing).__module__.startswith(FOREIGN) else thing
        module, name = sys.modules.get(getattr(inner, "__module__", "")), getattr(inner, "__qualname__", "")
        file = getattr(module, "__file__", None) or ""
        if not self.watches(file) or found_under(vars(module), name) is not thing:
            return None
        return Name(resolved(file) or Path(file), name)

    def _in_project(self, file: Path) -> bool:
        return file.is_relative_to(self._project) and INSTALLED.isdisjoint(file.relative_to(self._project).parts)


def can_be_called_again(code: CodeType) -> bool:
    name = code.co_name
    special = name.startswith("__") and name != "__call__"
    return not ("<" in code.co_qualname or special or code.co_flags & SUSPENDS)


def found_under(namespace: dict[str, Any], qualified: str) -> Any:
    first, *rest = qualified.split(".")
    return functools.reduce(lambda owner, name: inspect.getattr_static(owner, name, None), rest, namespace.get(first))


@functools.cache
def resolved(name: str) -> Path | None:
    """A file that is a link stays where it is, since its package and its neighbours are there."""
    file = Path(name)
    return file.parent.resolve() / file.name if name.endswith(".py") and file.is_file() else None


@functools.cache
def _package(file: Path) -> Path | None:
    """An installed folder is a package even if it has no __init__.py."""
    if installed := next((each for each in file.parents if each.parent.name in INSTALLED), None):
        return installed
    inside = (folder for folder in file.parents if not (folder / "__init__.py").is_file())
    root = next(inside, file.parent)
    return None if root == file.parent else root / file.relative_to(root).parts[0]


def _is_a_user(file: Path) -> bool:
    is_script = file == resolved(getattr(sys.modules.get("__main__"), "__file__", None) or "")
    is_test = file.stem.startswith(("test_", "conftest")) or file.stem.endswith("_test")
    return is_script or is_test or file.parent.name in ("test", "tests")
