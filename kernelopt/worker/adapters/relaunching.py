"""A launcher may keep the binary that a launch returns, and from then on launch that past JITFunction.run."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from kernelopt.worker.adapters.absent_cuda import NeedsGpu

# The Watch in force, if any. It gets the stand-in, the binary's own launch if there is one, and the arguments.
watchers: list[Callable[["KeptBinary", Callable[..., Any] | None, tuple[Any, ...], dict[str, Any]], Any]] = []


class KeptBinary:
    """What the launcher gets in the binary's place, so that those launches are seen too, even where none was built."""

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], binary: Any, site: Any) -> None:
        parameters = inspect.signature(function.fn).parameters
        given = dict(zip(parameters, args, strict=False)) | kwargs
        self.kernel, self.site, self._binary = function, site, binary
        self._options = {name: value for name, value in kwargs.items() if name not in parameters} | {"warmup": False}
        # They are built into the binary, whatever a later launch passes for them.
        self._constants = {
            place: given.get(name, parameter.default)
            for place, (name, parameter) in enumerate(parameters.items())
            if "constexpr" in str(parameter.annotation) and not isinstance(given.get(name), torch.Tensor)
        }

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        if self._binary is not None and not watchers:
            return self._binary[grid]  # type: ignore[no-any-return]

        def launch(*args: Any, stream: Any = None) -> None:
            def itself(*_: Any, **__: Any) -> Any:
                self._binary[grid](*args, stream=stream)
                return self._binary

            given = tuple(self._constants.get(place, value) for place, value in enumerate(args))
            options = self._options | {"grid": grid}
            if watchers:
                # A binary serves only the alignment that it was built for, so a mistake in keeping it must show.
                built = watchers[-1](self, None if self._binary is None else itself, given, options)
            else:
                built = self.kernel.run(*given, **options)
            self._binary = self._binary if built is None else built

        return launch

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if self._binary is None:
            raise NeedsGpu(f"it asks a compiled kernel for its `{name}`")
        return getattr(self._binary, name)
