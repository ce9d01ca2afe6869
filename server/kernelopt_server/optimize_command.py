"""workspace/executeCommand: kernelopt.optimize, with the argument {uri, name}."""

import asyncio
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams

from kernelopt.commands.optimize import optimize
from kernelopt.errors import Aborted, KernelOptError
from kernelopt.jobs.codec import encode
from kernelopt.settings import USER_KEYS, Settings, load_settings, project_root
from kernelopt.targets.base import Region, Request
from kernelopt_server import diagnostics
from kernelopt_server.progress import reporting
from kernelopt_server.state import Finished, Server, path_of

COMMAND = "kernelopt.optimize"


async def execute(server: Server, *arguments: Any) -> dict[str, Any]:
    """Answers when the search ends: with the JSON of `kernelopt optimize`, or with {"error": message}."""
    given = arguments[0] if len(arguments) == 1 and isinstance(arguments[0], dict) else {}
    uri, name = given.get("uri"), given.get("name")
    if not isinstance(uri, str) or not isinstance(name, str | None):
        raise JsonRpcInvalidParams(f"{COMMAND} takes one argument: {{uri, name}}")
    try:
        return await _optimize(server, uri, name)
    except Aborted:
        return {"error": "the search was cancelled"}
    except (KernelOptError, OSError) as error:
        server.tell(str(error), types.MessageType.Error)
        return {"error": str(error)}


async def _optimize(server: Server, uri: str, name: str | None) -> dict[str, Any]:
    if server.options.get("trusted") is False:
        raise KernelOptError("optimizing runs the file's code, and this workspace is not trusted")
    file, regions, text = path_of(uri), server.regions(uri), server.text(uri)
    region = next((each for each in regions if each.name == name), regions[0] if regions else Region("", 1, 1, 1, 0))
    settings = _settings(server, file)
    workload = server.options.get("workload")
    request = Request(file, name, settings.root / workload if isinstance(workload, str) else None, server.unsaved())
    async with reporting(server, f"Optimizing {name or file.name}") as control:
        if earlier := server.running.get(uri):
            earlier.abort.set()
        server.running[uri] = control
        try:
            finished = Finished(region, await asyncio.to_thread(optimize, request, settings, control))
        except KernelOptError as error:
            if not isinstance(error, Aborted) and server.text(uri) == text:
                diagnostics.publish_failure(server, uri, region, str(error))
            raise
        finally:
            control.abort.set()  # the thread does not see the request being cancelled
            if server.running.get(uri) is control:
                del server.running[uri]

    result = finished.optimization.result
    server.finished[uri] = finished
    if server.current_result(uri):
        diagnostics.publish_result(server, uri, finished)
        server.tell(f"{result.target}: {result.headline}")
    else:
        server.tell(f"the code changed during the search; `kernelopt runs {result.run}` shows what was found")
    return dict(encode(result))


def _settings(server: Server, file: Path) -> Settings:
    folders = [path_of(folder.uri) for folder in server.workspace.folders.values() if folder.uri.startswith("file:")]
    folders += [Path(server.workspace.root_path).resolve()] if server.workspace.root_path else []
    around = max(
        (folder for folder in folders if file.is_relative_to(folder)), key=lambda f: len(f.parts), default=None
    )
    chosen = {name: server.options.get(name) for name in USER_KEYS}
    return load_settings(
        project_root(around or file.parent), chosen | ({"python": server.python} if server.python else {})
    )
