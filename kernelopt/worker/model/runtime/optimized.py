"""The module that the user calls. It follows the plan, or else falls back to torch.compile."""

import functools
import importlib
import threading
import warnings
from collections.abc import Mapping
from typing import Any

import torch

from kernelopt.worker.model.runtime.backend import backend_for
from kernelopt.worker.model.runtime.replay import Replayed, ReplayedLayer, recurrent_layers, replaying
from kernelopt.worker.model.runtime.signature import conditions_of, form_of, signature_of
from kernelopt.worker.model.runtime.stitching import key_of, stitched


def install(
    graph: Any, call: Any, weights: list[int] | None, plan: Mapping[str, Any], scope: Mapping[str, Any]
) -> None:
    if stitches := plan["stitches"][key_of(graph.source_code)]:
        launchers = {each.partition("(")[0] for each in stitches.values() if each}
        call = stitched(graph, call, stitches, {name: scope[name] for name in launchers})
    graph.current_callable = Replayed(call, weights) if plan["cuda_graphs"] and weights is not None else call


@functools.cache
def _machine(device: torch.device) -> dict[str, str]:
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    return {"GPU": card, "torch": str(torch.__version__), "Triton": importlib.import_module("triton").__version__}


class Planned:
    """Serves all models of one export, since Dynamo compiles a function only eight times, whatever the backend."""

    def __init__(self, plan: Mapping[str, Any], scope: Mapping[str, Any]) -> None:
        self.plan, self.scope, self._thread = plan, scope, threading.local()
        self.backend = backend_for(plan["options"], self._on_graph)

    def run(self, compiled: Any, layers: list[ReplayedLayer], args: Any, kwargs: Any) -> tuple[Any, set[bool]]:
        """The result, and of the graphs that ran, whether they are the plan's."""
        self._thread.fits = fits = set[bool]()
        if not layers:
            return compiled(*args, **kwargs), fits
        with replaying(layers):
            return compiled(*args, **kwargs), fits

    def _on_graph(self, graph: Any, _traced: Any, weights: list[int] | None) -> None:
        if fits := key_of(graph.source_code) in self.plan["stitches"]:
            install(graph, graph.current_callable, weights, self.plan, self.scope)
        call = graph.current_callable

        def noted(inputs: list[Any]) -> Any:
            vars(self._thread).get("fits", set()).add(fits)
            return call(inputs)

        graph.current_callable = noted


def uncompiled(model: torch.nn.Module) -> torch.nn.Module:
    return dict(model.named_children()).get("_orig_mod", model)


def has_lazy_weights(model: torch.nn.Module) -> bool:
    return any(map(torch.nn.parameter.is_lazy, (*model.parameters(), *model.buffers())))


class Optimized(torch.nn.Module):
    """`fallback` says why a call has gone to plain torch.compile, if one has."""

    model: torch.nn.Module
    fallback: str | None
    _planned: Planned
    _calls: dict[bool, Any]  # by whether the plan is followed
    _stale: dict[tuple[Any, ...], str | None]  # by a call's conditions
    _fitted: list[Any] | None
    _layers: list[ReplayedLayer]

    def __init__(self, model: torch.nn.Module, planned: Planned) -> None:
        super().__init__()
        vars(self)["_planned"] = planned
        self._wrap(model)

    def _wrap(self, model: torch.nn.Module) -> None:
        self._modules["model"] = model = uncompiled(model)
        layers = recurrent_layers(model) if self._planned.plan["cuda_graphs"] else []
        vars(self).update(training=model.training, fallback=None, _calls={}, _stale={}, _fitted=None, _layers=layers)

    def __setattr__(self, name: str, value: Any) -> None:
        """As with torch.compile, the model gets what is not this module's own."""
        if name == "model":
            if value is not self.model and hasattr(self.model, name):
                raise AttributeError("`model` is the whole model here; to replace its part, set `.model.model`")
            self._wrap(value)
            return
        if is_own := hasattr(type(self), name) or self._holds(name):
            super().__setattr__(name, value)
        if name == "training" or not is_own:
            setattr(self.model, name, value)

    def __delattr__(self, name: str) -> None:
        if self._holds(name):
            super().__delattr__(name)
        else:
            delattr(self.model, name)

    def _holds(self, name: str) -> bool:
        return any(name in each for each in (vars(self), self._modules, self._parameters, self._buffers))

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("__"):
                raise
            return getattr(super().__getattr__("model"), name)

    def __reduce__(self) -> Any:
        return self._planned.scope["optimize"], (self.model,)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values())
        form, model = form_of(given), vars(self)["_modules"]["model"]
        # The GPU waits while a call is checked, so one that is like the last to fit is not checked again.
        if form == self._fitted and not (torch.is_grad_enabled() or model.training):
            obstacle = None
        elif not self._calls and has_lazy_weights(model):  # Inductor's code for the call that makes them is other code
            return model(*args, **kwargs)
        else:
            obstacle = self._obstacle(given) or self._known_stale(conditions_of(given))
        if (planned := obstacle is None) not in self._calls:
            how: Any = {"backend": self._planned.backend, "dynamic": False} if planned else {}
            compiled: Any = torch.compile(model, **how)
            # This module takes the place of Dynamo's, which would only pass the call on.
            self._calls[planned] = compiled if compiled is model else compiled.forward
        if planned:
            result, fits = self._planned.run(self._calls[True], self._layers, args, kwargs)
            if fits != {True} or form != self._fitted:
                obstacle = self._misfit(fits, conditions_of(given))
                self._fitted = None if obstacle else form
        else:
            result = self._calls[False](*args, **kwargs)
        if obstacle and not self.fallback:
            self.fallback = obstacle
            warnings.warn(f"KernelOPT falls back to plain torch.compile: {obstacle}", stacklevel=4)
        return result

    def _misfit(self, fits: set[bool], conditions: tuple[Any, ...]) -> str | None:
        if False in fits:
            self._stale[conditions] = "Inductor generates other code for this model than it was made for"
        elif not fits and self._planned.plan["stitches"]:
            return "Dynamo has left the model to eager PyTorch"
        elif len(self._stale) < 64:
            self._stale[conditions] = None
        return self._stale.get(conditions)

    def _known_stale(self, conditions: tuple[Any, ...]) -> str | None:
        """Each try of new conditions may cost a compilation, so the second miss is the last."""
        if conditions in self._stale:
            return self._stale[conditions]
        misses = [reason for reason in self._stale.values() if reason]
        return misses[0] if len(misses) >= 2 else None

    def _obstacle(self, given: tuple[Any, ...]) -> str | None:
        if self.model.training:
            return "the model is in training mode"
        if (signature := signature_of(given)) != self._planned.plan["inputs"]:
            return f"it was made for inputs of {self._planned.plan['inputs']}, and got {signature}"
        tensors = [each for each in given if isinstance(each, torch.Tensor)] or list(self.model.parameters())
        if torch.is_grad_enabled() and any(each.requires_grad for each in (*tensors, *self.model.parameters())):
            return "gradients are on; call it under torch.no_grad()"
        device = next((each.device for each in tensors if each.is_cuda), tensors[0].device if tensors else None)
        for name, found in _machine(device).items() if device else ():
            if found != (wanted := self._planned.plan["made_for"][name]):
                return f"it was made for {name} {wanted}, and this is {found}"
        return None
