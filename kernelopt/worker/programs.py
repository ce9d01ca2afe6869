"""Imports the snapshot with changed files laid over it, as its package would be imported."""

import contextlib
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, TypeVar

from kernelopt.jobs.records import Files, Subject
from kernelopt.worker.adapters.dispatcher import noting_libraries
from kernelopt.worker.adapters.helion.steering import adapt_on_import
from kernelopt.worker.files import FileStore

T = TypeVar("T")
RELATIVE_IMPORT = re.compile(rb"^\s*from\s+\.", re.MULTILINE)
EXITS = (
    "the file exits while it is imported, as one that parses its command line does; "
    'move that code under `if __name__ == "__main__":`'
)


class StaleImport(BaseException):
    """A kernel of another version of an edited file was launched. Not an Exception, which a launcher might catch."""


class _OverlayLoader(importlib.machinery.SourceFileLoader):
    """The module keeps its place in the tree, while its code names the real file that Triton reads source from."""

    def __init__(self, name: str, path: str, replacement: Path) -> None:
        super().__init__(name, path)
        self._replacement = replacement

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._replacement.read_bytes(), str(self._replacement), "exec", dont_inherit=True)


class Programs(importlib.abc.MetaPathFinder):
    """The versions of one subject that a process has imported. One is active at a time."""

    def __init__(
        self, subject: Subject, files: FileStore, importing: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._subject, self.files, self._importing = subject, files, importing
        self._tree = files.tree(subject.files)
        self._overlay: Files = {}
        self._active: dict[str, ModuleType] = {}
        self._versions: dict[Path, dict[str, ModuleType]] = {}
        self._known: dict[str, str] = {}  # a module's name to its path in the snapshot
        self._registered: dict[str, list[Callable[[], None]]] = {}  # by module, what takes back its torch.library ops
        self._has_ops = False
        self._names: dict[Path, str | None] = {}
        # Importing a large package again takes a second, so at first only what lies between entry and kernel is.
        self._reimport_all = False
        self._roots = [str(self._tree / root) for root in subject.roots]
        adapt_on_import(files.scratch)
        sys.path[:0] = self._roots
        sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), self)

    def close(self) -> None:
        sys.meta_path.remove(self)
        sys.path[:] = [folder for folder in sys.path if folder not in self._roots]
        self._forget(list(self._known))

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(fullname, path)
        return self._adopt(spec) if spec and spec.origin and self.files.snapshot_path(spec.origin) else None

    def run(self, overlay: Files, action: Callable[[], T]) -> T:
        """Does `action` with that version active."""
        try:
            self._activate(overlay)
            return action()
        except StaleImport:
            if self._reimport_all:
                raise RuntimeError("the entry keeps launching an earlier version of the edited file") from None
            self._reimport_all = True
            self._versions.clear()
            return self.run(overlay, action)

    def owns(self, module: str) -> bool:
        return module in self._known

    def lookup(self, path: str, name: str) -> Any:
        return getattr(self.module(path), name, None)

    def of_workload(self, name: str) -> Any:
        """Beside recorded calls, a function that happens to be named `reference` or `domain` is not ours to call."""
        return None if self._subject.recording else self.lookup(self._subject.workload, name)

    def module(self, path: str) -> ModuleType:
        file = self._tree / path
        if file not in self._names:
            self._names[file] = self._dotted_name(file)
        if name := self._names[file]:
            return sys.modules.get(name) or self._import(name)
        # A lone file may have any name, even one that a module of Python's or another folder's file has.
        name = file.stem
        if "." in name or (name in sys.modules and self._known.get(name) != path):
            name = "kernelopt_" + "".join(letter if letter.isalnum() else "_" for letter in path)
        return sys.modules.get(name) or self._execute(name, file)

    def place(self, file: str) -> str | None:
        """The path in the snapshot of a file whose code is running, which must be the active version's."""
        path = self.files.snapshot_path(file)
        if path and file != str((self.files.tree(self._overlay) if path in self._overlay else self._tree) / path):
            raise StaleImport
        return path

    def unedited(self, file: str) -> Path | None:
        """The baseline's version of a file of any version."""
        path = self.files.snapshot_path(file)
        return self._tree / path if path and path in self._subject.files else None

    def _activate(self, overlay: Files) -> None:
        key = self.files.tree(overlay)
        if self._versions.get(key) is self._active:
            return
        self._active.update({name: sys.modules[name] for name in self._known if name in sys.modules})
        swapped = {*self._overlay, *overlay, self._subject.workload, self._subject.entry_path, *self._subject.between}
        # A constant from an edited helper may have been copied into any module, and no launch would show it.
        everything = self._reimport_all or bool({*self._overlay, *overlay} - {self._subject.path})
        self._forget([name for name, path in self._known.items() if everything or path in swapped])
        if self._has_ops:  # an op has one registration at a time, so a version that is kept would run another's
            self._versions.clear()
        self._overlay, self._active = overlay, self._versions.setdefault(key, {})
        sys.modules.update(self._active)
        self._attach(self._active, replace=True)
        try:
            self.module(self._subject.path)
            self.module(self._subject.entry_path)
        except BaseException:
            del self._versions[key]
            raise
        self._attach(self._known, replace=False)

    def _attach(self, names: Iterable[str], replace: bool) -> None:
        """Makes modules attributes of their packages, which Python does only when it runs them."""
        for name in names:
            parent, _, child = name.rpartition(".")
            if parent in sys.modules and name in sys.modules:
                package = vars(sys.modules[parent])
                if child not in package or (replace and isinstance(package[child], ModuleType)):
                    package[child] = sys.modules[name]

    def _forget(self, names: list[str]) -> None:
        for undo in [undo for name in names for undo in self._registered.pop(name, ())]:
            undo()
        gone = {name: sys.modules.pop(name) for name in names if name in sys.modules}
        for name, module in gone.items():
            # A package that stays, such as one with no __init__.py, would hand `from package import name` the old one.
            parent, _, child = name.rpartition(".")
            if parent in sys.modules and vars(sys.modules[parent]).get(child) is module:
                delattr(sys.modules[parent], child)

    def _adopt(self, spec: importlib.machinery.ModuleSpec) -> importlib.machinery.ModuleSpec:
        origin = spec.origin or ""
        path = self._known[spec.name] = self.files.snapshot_path(origin) or ""
        if path in self._overlay:
            spec.loader = _OverlayLoader(spec.name, origin, self.files.tree(self._overlay) / path)
        return spec

    def _dotted_name(self, file: Path) -> str | None:
        """Its name within its package, or None for a lone file."""
        root = next(folder for folder in file.parents if not (folder / "__init__.py").is_file())
        if root == file.parent and RELATIVE_IMPORT.search(file.read_bytes()):  # in a package with no __init__.py
            root = next((folder for folder in file.parents[1:] if str(folder) in self._roots), root)
        parts = file.relative_to(root).with_suffix("").parts
        return ".".join(parts).removesuffix(".__init__") if len(parts) > 1 else None

    @contextlib.contextmanager
    def _running_modules(self) -> Iterator[None]:
        def note(module: str, undo: Callable[[], None]) -> None:
            if self.owns(module):
                self._has_ops = True
                self._registered.setdefault(module, []).append(undo)

        try:
            with self._importing(), noting_libraries(note):
                yield
        except SystemExit as error:
            raise RuntimeError(EXITS).with_traceback(error.__traceback__) from None
        finally:
            self._forget([name for name in self._registered if name not in sys.modules])  # their import has failed

    def _import(self, name: str) -> ModuleType:
        with self._running_modules():
            return importlib.import_module(name)

    def _execute(self, name: str, file: Path) -> ModuleType:
        loader = importlib.machinery.SourceFileLoader(name, str(file))
        spec = importlib.util.spec_from_file_location(name, file, loader=loader)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(self._adopt(spec))
        try:
            with self._running_modules():
                (spec.loader or loader).exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
        return module
