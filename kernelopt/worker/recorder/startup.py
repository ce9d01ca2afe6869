"""Is the sitecustomize of every Python that the command starts, however old. It waits for Triton or Helion."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
PACKAGE = "_kernelopt_recorder"


class _AfterImport:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in ("triton", "helion"):
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec: Any = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            execute = spec.loader.exec_module

            def execute_and_hook(module: Any) -> None:
                execute(module)
                _hook(name)

            vars(spec.loader)["exec_module"] = execute_and_hook
        return spec


def _hook(library: str) -> None:
    try:
        if PACKAGE not in sys.modules:  # by its file, since the command may have changed sys.path
            spec: Any = importlib.util.spec_from_file_location(PACKAGE, HERE / PACKAGE / "__init__.py")
            sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
        importlib.import_module(f"{PACKAGE}.hooks").install(library, HERE)
    except Exception as error:
        version = sys.version.split()[0]
        print(f"kernelopt: cannot record in Python {version}: {type(error).__name__}: {error}", file=sys.stderr)


def _run_the_one_that_this_hides() -> None:
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", [each for each in sys.path if Path(each) != HERE])
    if spec and spec.loader:
        sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _AfterImport())
    _run_the_one_that_this_hides()
