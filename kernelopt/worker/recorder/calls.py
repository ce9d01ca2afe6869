"""Follows the calls of watched functions, and chooses for each launch the call from which it is to be made again.

That is the outermost call within the kernel's own library whose arguments are plain data and whose results show.
Failing that, it is the innermost one that can be made again at all, such as a method of a small module.
"""

import contextlib
import dis
import functools
import inspect
import sys
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any, ClassVar

from . import graph
from .arguments import Unfit, incomparable, storage_of, tensors_in
from .ledger import MOST_KINDS, Choice, Ledger
from .notes import Note
from .places import Name, Places, can_be_called_again, found_under, resolved
from .spool import Spool

RETURNS = {dis.opmap[name] for name in ("RETURN_VALUE", "RETURN_CONST") if name in dis.opmap}
NO_LAUNCHER = "no function around its launch takes the tensors as arguments"


@dataclass
class _Open:
    token: object
    name: str
    note: Note | None = None
    unfit: str | None = None
    kernels: dict[Name, tuple[str, ...]] = field(default_factory=dict)
    unclaimed: dict[Name, str] = field(default_factory=dict)  # each with the reason
    choices: dict[str, Choice] = field(default_factory=dict)
    in_place: bool = True  # whether its kernels were given only its own arguments
    has_backward: bool = False  # whether a backward pass ran within it
    node: object = field(default_factory=graph.node)  # in whose backward pass it was called
    is_op: bool = False  # whether it is the autograd function that torch.library has made for an op
    applies: bool = False  # whether it is an autograd function, whose kernels may all be in its backward pass


class _Thread(threading.local):
    def __init__(self) -> None:
        self.stack: list[_Open] = []


class Calls:
    entrances: ClassVar[set[CodeType]] = set()  # beside `on_event`, the code through which the command comes here

    def __init__(self, places: Places, spool: Spool) -> None:
        self.places, self.spool, self._thread = places, spool, _Thread()
        self._ledger = Ledger(spool)
        self._stacks: dict[str, list[_Open]] = {}  # by call, that of the thread that last made it

    @contextlib.contextmanager
    def harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.spool.warn(f"a call was not recorded: {type(error).__name__}: {error}"[:300])

    def on_event(self, frame: FrameType, event: str, value: Any) -> None:
        """Python calls this for every call and return, so most must leave it at once."""
        if event == "call":
            code = frame.f_code
            if self.places.watched.get(code.co_filename, True) or code.co_name == "apply":
                with self.harmless():
                    self._enter_frame(frame, code)
        elif event == "return" and (stack := self._thread.stack) and stack[-1].token is frame:
            with self.harmless():
                self.leave(frame, value, frame.f_code.co_code[frame.f_lasti] in RETURNS)

    def enter_kernel(self, token: object, function: Any, args: Any, kwargs: Any) -> None:
        if (callee := self.places.kernel(function)) and can_be_called_again(function.__code__):
            self._enter_with(token, callee, _signature(function), args, kwargs)

    def launch(self, function: Any, arguments: Any) -> None:
        """`arguments` is None where they are not known."""
        kernel, stack = self.places.kernel(function), self._thread.stack
        if kernel is None or "torch" not in sys.modules:
            return
        calls = graph.running_for()
        # On a GPU this is autograd's own thread, while the one that asked for the backward pass waits.
        waiting = [each for key in calls or () for each in self._stacks.get(key, ())]
        for each in (*stack, *waiting) if calls is not None else ():
            each.has_backward |= each.node is not graph.node()
        for key in calls or ():
            self.spool.once(key=key, kernel=[str(kernel.file), kernel.name], backward=True, launchers=[])
        if calls:
            return
        if not stack:
            self.spool.once(missed=[str(kernel.file), kernel.name], reason=NO_LAUNCHER)
            return
        stack[-1].kernels.setdefault(kernel, ())
        stack[-1].unclaimed.setdefault(kernel, NO_LAUNCHER)
        with contextlib.suppress(Unfit):
            storages = {storage_of(tensor) for tensor in tensors_in(arguments)}
            for each in stack:
                each.in_place &= each.note is not None and storages <= {*each.note.storages}

    def leave(self, token: object, result: Any, returned: bool) -> None:
        stack = self._thread.stack
        if not stack or stack[-1].token is not token:
            return
        done, outputs = stack.pop(), list(tensors_in(result))
        if not returned:  # what it launched before it raised is no call that anyone wants served
            done.kernels, done.unclaimed, done.applies = {}, {}, False
        if done.note:
            self._choose(done, done.note, outputs, incomparable(result) if done.kernels or done.applies else None)
        elif done.unfit:
            done.unclaimed = {each: done.unfit if why == NO_LAUNCHER else why for each, why in done.unclaimed.items()}
        elif done.is_op and any(tensor.grad_fn for tensor in outputs):
            self._carry_gradients(done, outputs)
        if node := next((tensor.grad_fn for tensor in outputs if tensor.grad_fn), None):
            node.register_prehook(self._watch_this_thread)  # its backward pass may call launchers, as a checkpoint's
        if stack:
            _pass_up(done, stack[-1])
            return
        for key, choice in done.choices.items():
            self._ledger.write(key, choice)
        for kernel, reason in done.unclaimed.items():
            self.spool.once(missed=[str(kernel.file), kernel.name], reason=reason)

    def _enter_frame(self, frame: FrameType, code: CodeType) -> None:
        watched = self.places.watches(code.co_filename)
        if not hasattr(sys.modules.get("torch"), "compiler"):  # it is not imported yet, or not to its end
            return
        graph.hide_from_dynamo(self.on_event.__code__, *self.entrances)
        if code.co_qualname == "Function.apply" and frame.f_globals["__name__"] == "torch.autograd.function":
            self._enter_apply(frame, **{name: frame.f_locals[name] for name in ("cls", "args", "kwargs")})
        elif watched and can_be_called_again(code) and (file := resolved(code.co_filename)):
            given, attribute = frame.f_locals, found_under(frame.f_globals, code.co_qualname)
            first = next(iter(given.values()), None)
            is_ours = not isinstance(first, sys.modules["torch"].autograd.function.FunctionCtx)
            if isinstance(attribute, classmethod):
                self._enter_classmethod(frame, attribute.__func__, first)
            elif attribute is not None and not isinstance(attribute, property) and is_ours:
                function = inspect.unwrap(attribute) if callable(attribute) else None
                signature = _signature(function) if getattr(function, "__code__", None) is code else _bare(code)
                self._enter(frame, Name(file, code.co_qualname), signature, given)
        if watched and "grad" in code.co_names:
            for each in (each for each in self._thread.stack if each.note and each.note.has_gradients):
                each.note, each.unfit = None, f"{each.name}() cannot be called again: it reads an argument's .grad"

    def _enter_classmethod(self, frame: FrameType, function: Any, cls: Any) -> None:
        """It goes by the name of the class that it was called on, unless that has another such method."""
        name, inner = frame.f_code.co_name, inspect.unwrap(function)
        is_reached = getattr(getattr(cls, name, None), "__func__", None) is function and inner.__code__ is frame.f_code
        if is_reached and (owner := self.places.name_of(cls)):
            self._enter(frame, Name(owner.file, f"{owner.name}.{name}"), _signature(inner, True), frame.f_locals)

    def _enter_apply(self, frame: FrameType, cls: Any, args: Any, kwargs: Any) -> None:
        if owner := self.places.name_of(cls):
            has_context = cls.setup_context is sys.modules["torch"].autograd.Function.setup_context
            signature = _signature(cls.forward, has_context)
            self._enter_with(frame, Name(owner.file, f"{owner.name}.apply"), signature, args, kwargs)
            if self._thread.stack and self._thread.stack[-1].token is frame:
                self._thread.stack[-1].applies = True
        elif not graph.running_for():
            self._thread.stack.append(_Open(frame, "", is_op=cls.__name__.startswith(graph.OP_FUNCTION)))

    def _enter_with(self, token: object, callee: Name, signature: inspect.Signature, args: Any, kwargs: Any) -> None:
        with contextlib.suppress(TypeError):  # the call itself is about to raise that
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            self._enter(token, callee, signature, bound.arguments)

    def _enter(self, token: object, callee: Name, signature: inspect.Signature, given: Mapping[str, Any]) -> None:
        if next(tensors_in([given[name] for name in signature.parameters]), None) is None or graph.running_for():
            return
        opened, stack = _Open(token, callee.name), self._thread.stack
        try:
            opened.note = note = Note(self.places, callee, signature, given)
            self._ledger.sample(note, bool(stack))
        except Unfit as error:
            opened.unfit = f"{callee.name}() cannot be called again: {error}"
        stack.append(opened)

    def _choose(self, done: _Open, note: Note, outputs: list[Any], stranger: str | None) -> None:
        """Makes this call the choice for those of its kernels for which it is better than the calls within it."""
        shows = (outputs or done.in_place) and not done.has_backward and not stranger
        served = {kernel for kernel in done.kernels if self.places.serves(note.callee.file, kernel.file)}
        claimed = {*done.unclaimed, *(() if note.has_object else served)}
        if shows and (claimed or (done.applies and any(tensor.grad_fn for tensor in outputs))):
            key = note.key
            self._mark(outputs, note.producers, key)
            replaced = [each for each, inner in done.choices.items() if inner.kernels and {*inner.kernels} <= claimed]
            done.choices = {each: inner for each, inner in done.choices.items() if each not in replaced}
            done.choices[key] = Choice(note, {kernel: (done.name, *done.kernels[kernel]) for kernel in claimed})
            done.unclaimed = {}
        elif done.unclaimed:
            returns = f"it returns a {stranger}" if stranger else "it returns no tensor"
            reason = "it runs a backward pass" if done.has_backward else returns
            done.unclaimed = dict.fromkeys(done.unclaimed, f"{done.name}() cannot be compared: {reason}")
        note.finish()

    def _carry_gradients(self, done: _Open, outputs: list[Any]) -> None:
        """An op's own function runs below autograd, so only here is it seen to have a graph."""
        choices, done.choices = list(done.choices.values()), {}
        for choice in choices:
            choice.note.fields["grad"] |= len(choices) == 1 and "." not in choice.note.callee.name
            done.choices[choice.note.key] = choice
            if choice.note.fields["grad"]:
                nodes = (tensor.grad_fn for tensor in outputs if tensor.grad_fn)
                self._mark(outputs, [each for node in nodes for each, _ in node.next_functions], choice.note.key)

    def _mark(self, outputs: list[Any], before: list[Any], key: str) -> None:
        self._stacks[key] = self._thread.stack
        graph.mark(outputs, before, key)
        # A backward pass that launches no kernel still uses what the kernels have saved.
        for node in {tensor.grad_fn for tensor in outputs} - {None, *before}:
            node.register_prehook(lambda _: self.spool.once(key=key, backward=True))

    def _watch_this_thread(self, *_: Any) -> None:
        if sys.getprofile() is None:
            sys.setprofile(self.on_event)


def _pass_up(done: _Open, caller: _Open) -> None:
    for kernel, launchers in done.kernels.items():
        caller.kernels.setdefault(kernel, (done.name, *launchers) if done.name else launchers)
    caller.unclaimed |= done.unclaimed
    for key, choice in done.choices.items():
        if key in caller.choices:
            caller.choices[key].note.samples = caller.choices[key].note.samples or choice.note.samples
            caller.choices[key].count += choice.count
            caller.choices[key].kernels |= choice.kernels
        elif len(caller.choices) < MOST_KINDS:
            caller.choices[key] = choice


@functools.cache
def _signature(function: Any, without_first: bool = False) -> inspect.Signature:
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())
    skipped = without_first and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL
    return signature.replace(parameters=parameters[skipped:])


@functools.cache
def _bare(code: CodeType) -> inspect.Signature:
    """Of a function behind a decorator that hides it."""
    cells = tuple(CellType() for _ in code.co_freevars)
    return inspect.signature(FunctionType(code, {}, closure=cells))
