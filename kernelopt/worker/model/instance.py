"""Makes the user's model and its inputs. Each process makes its own from the same seeds, so no gigabytes travel."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Subject
from kernelopt.worker.adapters import launches
from kernelopt.worker.judge.inputs import seeded
from kernelopt.worker.model.runtime.optimized import has_lazy_weights, uncompiled
from kernelopt.worker.model.structures import Arguments, plain
from kernelopt.worker.programs import Programs
from kernelopt.worker.tensors import distinct, leaves

SAMPLES = 1 << 16


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """A model or an input that is made while its file is imported must come out the same in each process too."""
    with launches.refused(), seeded(0):
        yield


class Maker:
    def __init__(self, subject: Subject, programs: Programs, device: str) -> None:
        self._subject, self._programs, self._device = subject, programs, device

    def model(self) -> torch.nn.Module:
        model = self._model(self._device)
        if not (_has_loose_tensors(model) and self._runs_when_moved):
            return model
        del model
        return self._model("cpu")

    @functools.cached_property
    def _runs_when_moved(self) -> bool:
        """If it does not, its user cannot be making it on the host."""
        try:
            self.inputs(0).given_to(self._model("cpu"))
        except torch.OutOfMemoryError:
            raise
        except RuntimeError:
            return False
        return True

    def _model(self, made_on: str) -> torch.nn.Module:
        """The entry is a class, a function that returns a model (with its trained weights, say), or a model."""
        entry = self._programs.run({}, lambda: self._programs.lookup(self._subject.entry_path, self._subject.entry))
        if isinstance(entry, torch.nn.Module):
            model = copy.deepcopy(entry)
        else:
            given = self._arguments("get_init_inputs", 0) if self._function("get_init_inputs") else Arguments((), {})
            model = self._made(lambda: entry(*given.args, **given.kwargs), 0, made_on)
        if not isinstance(model, torch.nn.Module):
            raise KernelOptError(f"{self._subject.entry}() gives a {type(model).__name__}, and not a torch.nn.Module")
        model = uncompiled(model).to(self._device).eval()
        if has_lazy_weights(model):
            self.inputs(0).given_to(model)  # its weights are drawn in its first call, after these inputs
        return model

    def inputs(self, seed: int) -> Arguments:
        if not self._function("get_inputs"):
            raise KernelOptError("a model is optimized for one call: give it a get_inputs() and no get_workloads()")
        return self._arguments("get_inputs", seed).changed(lambda tensor: tensor.detach().to(self._device))

    def _function(self, name: str) -> Any:
        return self._programs.run({}, lambda: self._programs.of_workload(name))

    def _arguments(self, name: str, seed: int) -> Arguments:
        given = self._made(self._function(name), seed, self._device)
        if isinstance(given, Mapping):
            return Arguments((), dict(given))
        if not isinstance(given, list | tuple):
            raise KernelOptError(f"{name}() must return a list of arguments, or a dict of keyword arguments")
        return Arguments(tuple(given), {})

    def _made(self, make: Callable[[], Any], seed: int, device: str) -> Any:
        """On that device, as a GPU is far quicker, unless the code mixes in numpy or a CPU's generator."""
        try:
            with seeded(seed), torch.device(device), torch.no_grad():
                return make()
        except torch.OutOfMemoryError:
            raise
        except (TypeError, RuntimeError):
            with seeded(seed), torch.no_grad():
                return make()


def _has_loose_tensors(model: torch.nn.Module) -> bool:
    """The user's `.cuda()` leaves them on the host, and Inductor then writes other code."""
    return any(isinstance(value, torch.Tensor) for each in model.modules() for value in vars(each).values())


def _constants(model: torch.nn.Module) -> list[torch.Tensor]:
    floats = (each for each in (*model.parameters(), *model.buffers()) if each.is_floating_point() and each.numel())
    return [each for each in floats if each.min() == each.max()]


def has_weights(model: torch.nn.Module) -> bool:
    return bool(_constants(model) or list(model.parameters()))


def unsettle(model: torch.nn.Module) -> None:
    """Scales of one, shifts of zero and fresh statistics hide their own absence, and any weight a stale copy of it."""
    for parameter in (each for each in model.parameters() if each.is_floating_point() and each.element_size() > 1):
        distinct(parameter).mul_(7 / 8)
    for number, weight in enumerate(map(distinct, _constants(model))):
        noise = torch.randint(1, 5, weight.shape, generator=torch.Generator().manual_seed(number), device="cpu") / 16
        weight.add_(noise.to(weight))


def fingerprint(tensors: list[torch.Tensor]) -> list[float]:
    """Enough to tell whether two processes have made the same tensors."""
    flat = (each.detach().flatten()[:: each.numel() // SAMPLES + 1] for each in tensors)
    return [
        float((each.abs() if each.is_complex() else each).double().nan_to_num(1.0, 2.0, 3.0).sum()) for each in flat
    ]


def observed(call: Callable[..., Any], model: torch.nn.Module, given: Arguments, written: list[int]) -> dict[str, Any]:
    """What a caller sees. `written` are the places of the inputs that the model changes."""
    torch.manual_seed(0)
    passed, own = given.anew(), {id(each) for each in given.tensors}
    with torch.no_grad():
        output = plain(call(*passed.args, **passed.kwargs))
    found = leaves(plain([*passed.args, *passed.kwargs.values()]))
    stored = {name: leaf for name, leaf in found if isinstance(leaf, torch.Tensor) and id(leaf) not in own}
    buffers = {name: each.clone() for name, each in model.named_buffers()}
    inputs = {place: given.tensors[place] for place in written}
    return {"output": output, "buffers": buffers, "inputs": inputs, "stored in arguments": stored}
