"""workspace/executeCommand. Each answers when its work ends: with JSON, or with {"error": message}."""

from collections.abc import Awaitable, Callable
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams

from kernelopt.errors import Aborted, KernelOptError
from kernelopt.source.module import Module
from kernelopt.targets.load import default_model, is_export_text, regions_in
from kernelopt_server import documents, hints, measuring, overview, recording, winners
from kernelopt_server.state import Document, Server, path_of

MEASURING = {"optimize": "Optimize kernel", "profile": "Profile", "verify": "Verify against last commit"}
MEASURING_A_MODEL = {"optimize": "Optimize model", "profile": "Profile"}
NOT_FOR_A_MODEL = {
    "verify": "only kernels are verified against the last commit, and {name} is a model",
    "record": "a model's workload is not recorded: give {name} a get_inputs() that returns the arguments of forward()",
}
ON_A_KERNEL: dict[str, Callable[[Server, Document, str], Awaitable[Any]]] = {
    "optimize": measuring.optimize_kernel,
    "profile": measuring.profile_kernel,
    "verify": measuring.verify_kernel,
    "record": recording.record_workload,
    "review": winners.review,
    "apply": winners.apply,
    "showExport": winners.show_export,
    "discard": winners.discard,
    "dismiss": winners.dismiss,
    "showChange": hints.show_change,
    "restore": hints.restore,
    "accept": hints.accept,
}
GENERAL: dict[str, Callable[[Server, dict[str, Any]], Awaitable[Any]]] = {
    "runs": overview.runs,
    "showRun": overview.show_run,
    "doctor": overview.diagnose,
    "cancel": overview.cancel,
}


def command(name: str, title: str, uri: str, kernel: str) -> types.Command:
    return types.Command(title, f"kernelopt.{name}", arguments=[{"uri": uri, "name": kernel}])


async def execute(server: Server, name: str, *arguments: Any) -> Any:
    given = arguments[0] if len(arguments) == 1 and isinstance(arguments[0], dict) else {}
    try:
        if name in GENERAL:
            return await GENERAL[name](server, given)
        uri, kernel, line = given.get("uri"), given.get("name"), given.get("line", 0)
        if not (isinstance(uri, str) and isinstance(kernel, str | None) and isinstance(line, int)):
            raise JsonRpcInvalidParams(f"kernelopt.{name} takes one argument: {{uri, name}}")
        document = _require_document(server, uri, kernel)
        kernel = kernel or _kernel_at(document, line)
        if document.has_models and name in NOT_FOR_A_MODEL:
            raise KernelOptError(NOT_FOR_A_MODEL[name].format(name=kernel))
        if name == "record" and "command" in given:
            return await recording.record_workload(server, document, kernel, _command_line(given["command"]))
        return await ON_A_KERNEL[name](server, document, kernel)
    except Aborted:
        return {"error": "it was cancelled"}
    except (KernelOptError, OSError) as error:
        server.tell(str(error), types.MessageType.Error)
        return {"error": str(error)}


def _command_line(given: object) -> str:
    if not (isinstance(given, str) and given):
        raise JsonRpcInvalidParams("the command to record is a string, as in 'python -m pytest tests'")
    return given


def _require_document(server: Server, uri: str, name: str | None) -> Document:
    path = path_of(uri)
    Module(text := server.read(path), path.name)  # for the line of a syntax error
    if is_export_text(text):
        raise KernelOptError(f"{path.name} was written for a model: use the actions in the model's own file")
    document = documents.find_document(server, uri, None if regions_in(text) else name or default_model(text))
    if document is None or not document.regions:
        named = f" named {name}" if name else ""
        raise KernelOptError(f"{path.name} has no @triton.jit kernel, no @helion.kernel and no model{named}")
    if name and document.has_models and name not in document.asked:
        raise KernelOptError(f"{path.name} has no kernel and no model named {name}")
    return document


def _kernel_at(document: Document, line: int) -> str:
    """A launcher usually follows its kernel."""
    return next((r for r in reversed(document.regions) if r.first_line <= line + 1), document.regions[0]).name
