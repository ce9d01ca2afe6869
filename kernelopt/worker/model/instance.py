"""Makes the user's model and its inputs. Each process makes its own from the same seeds, so no gigabytes travel."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Subject
from kernelopt.worker.judge.inputs import seeded
from kernelopt.worker.programs import Programs
from kernelopt.worker.tensors import brief, leaves, map_leaves, tensors_in

DEEPEST_OBJECT = 6
SAMPLES = 1 << 16


@dataclass(frozen=True)
class Arguments:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __str__(self) -> str:
        return ", ".join(brief(leaf) for _, leaf in leaves([self.args, self.kwargs]))

    def changed(self, change: Callable[[torch.Tensor], torch.Tensor]) -> "Arguments":
        args, kwargs = map_leaves(lambda x: change(x) if isinstance(x, torch.Tensor) else x, (self.args, self.kwargs))
        return Arguments(args, kwargs)

    @property
    def tensors(self) -> list[torch.Tensor]:
        return tensors_in([self.args, self.kwargs])

    @property
    def versions(self) -> list[int]:
        """Each goes up when eager PyTorch writes to its tensor."""
        return [each._version for each in self.tensors]

    def given_to(self, model: Callable[..., Any]) -> Any:
        with torch.no_grad():
            return model(*self.args, **self.kwargs)


class Maker:
    def __init__(self, subject: Subject, programs: Programs, device: str) -> None:
        self._subject, self._programs, self._device = subject, programs, device

    def model(self) -> torch.nn.Module:
        """The entry is a class, a function that returns a model (with its trained weights, say), or a model."""
        entry = self._programs.run({}, lambda: self._programs.lookup(self._subject.entry_path, self._subject.entry))
        if isinstance(entry, torch.nn.Module):
            model = copy.deepcopy(entry)
        else:
            given = self._arguments("get_init_inputs", 0) if self._function("get_init_inputs") else Arguments((), {})
            model = self._made(lambda: given.given_to(entry), 0)
        if not isinstance(model, torch.nn.Module):
            raise KernelOptError(f"{self._subject.entry}() gives a {type(model).__name__}, and not a torch.nn.Module")
        return model.to(self._device).eval()

    def inputs(self, seed: int) -> Arguments:
        if not self._function("get_inputs"):
            raise KernelOptError("a model is optimized for one call: give it a get_inputs() and no get_workloads()")
        return self._arguments("get_inputs", seed).changed(lambda tensor: tensor.detach().to(self._device))

    def _function(self, name: str) -> Any:
        return self._programs.run({}, lambda: self._programs.of_workload(name))

    def _arguments(self, name: str, seed: int) -> Arguments:
        given = self._made(self._function(name), seed)
        if isinstance(given, Mapping):
            return Arguments((), dict(given))
        if not isinstance(given, list | tuple):
            raise KernelOptError(f"{name}() must return a list of arguments, or a dict of keyword arguments")
        return Arguments(tuple(given), {})

    def _made(self, make: Callable[[], Any], seed: int) -> Any:
        """On the GPU, which is far quicker, unless the code mixes in numpy or a CPU's generator."""
        try:
            with seeded(seed), torch.device(self._device):
                return make()
        except torch.OutOfMemoryError:
            raise
        except (TypeError, RuntimeError):
            with seeded(seed):
                return make()


def _constants(model: torch.nn.Module) -> list[torch.Tensor]:
    floats = (each for each in (*model.parameters(), *model.buffers()) if each.is_floating_point() and each.numel())
    return [each for each in floats if each.min() == each.max()]


def has_weights(model: torch.nn.Module) -> bool:
    return bool(_constants(model) or list(model.parameters()))


def unsettle(model: torch.nn.Module) -> None:
    """Scales of one, shifts of zero and fresh statistics hide their own absence, and any weight a stale copy of it."""
    for parameter in (each for each in model.parameters() if each.is_floating_point() and each.element_size() > 1):
        parameter.detach().mul_(7 / 8)
    for number, weight in enumerate(_constants(model)):
        noise = torch.randint(1, 5, weight.shape, generator=torch.Generator().manual_seed(number), device="cpu") / 16
        weight.detach().add_(noise.to(weight))


def fingerprint(tensors: list[torch.Tensor]) -> list[float]:
    """Enough to tell whether two processes have made the same tensors."""
    flat = (each.detach().flatten()[:: each.numel() // SAMPLES + 1] for each in tensors)
    return [
        float((each.abs() if each.is_complex() else each).double().nan_to_num(1.0, 2.0, 3.0).sum()) for each in flat
    ]


def plain(value: Any, depth: int = 0) -> Any:
    """Results such as a transformer's hold objects with tensors in them."""
    if isinstance(value, Mapping):
        return {str(key): plain(item, depth) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth) for item in value]
    if value is None or isinstance(value, torch.Tensor | torch.dtype | bool | int | float | str):
        return value
    if hasattr(value, "__dict__") and not callable(value) and depth < DEEPEST_OBJECT:
        return plain(dict(sorted(vars(value).items())), depth + 1)
    return type(value).__name__


def observed(call: Callable[..., Any], model: torch.nn.Module, given: Arguments, written: list[int]) -> dict[str, Any]:
    """What a caller sees. `written` are the places of the inputs that the model changes."""
    torch.manual_seed(0)
    output = plain(given.given_to(call))
    buffers = {name: each.clone() for name, each in model.named_buffers()}
    return {"output": output, "buffers": buffers, "inputs": {place: given.tensors[place] for place in written}}
