"""What to tell the user when an endpoint will not answer."""

from kernelopt.llm.address import Address
from kernelopt.llm.chat import quoted
from kernelopt.llm.faults import Cause, Fault
from kernelopt.llm.records import Unreachable

REMEDIES: dict[Cause, tuple[str, str]] = {
    "key": ("did not accept the key", "Set {variable} to a key for this endpoint"),
    "permission": ("denied access", "Check that the key in {variable} may use the model {model}"),
    "model": ("does not serve the model {model}", "Name one that it serves (on Azure, the deployment)"),
    "quota": ("says that the quota is used up", "Add credit to the account, or use another endpoint"),
    "rate limit": ("keeps limiting the rate of requests", "Try again later, or have the account's limit raised"),
    "outage": ("keeps failing", "Try again later, or look at the server's log"),
    "address": ("sent no chat completion", "Check the address, which usually ends in /v1, and any proxy on the way"),
}


def of_fault(address: Address, model: str, fault: Fault) -> Unreachable:
    cause, remedy = (text.format(model=model, variable=address.key_variable) for text in REMEDIES[fault.cause])
    if fault.cause == "key" and address.authorization is None:
        cause = "needs a key"
    words = quoted(fault.words, address.secrets)
    return _unreachable(address, f"{cause} (HTTP {fault.status}{words and ': '}{words})", remedy)


def of_silence(address: Address, timeout_s: float) -> Unreachable:
    remedy = "Check that it can be reached and is not overloaded, or use a faster model"
    return _unreachable(address, f"did not answer within {timeout_s:g} s", remedy)


def of_connection(address: Address, error: BaseException) -> Unreachable:
    while error.__cause__ is not None and str(error.__cause__):
        error = error.__cause__
    cause = f"could not be reached ({quoted(str(error), address.secrets)})"
    return _unreachable(address, cause, "Check the address and that the server runs; batch files need no network")


def of_setup(address: Address, error: Exception) -> Unreachable:
    # Not the error's words, which would quote a proxy's password.
    remedy = "Check the address, and the variables HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and SSL_CERT_FILE"
    return _unreachable(address, f"cannot be used ({type(error).__name__})", remedy)


def _unreachable(address: Address, cause: str, remedy: str) -> Unreachable:
    return Unreachable(address.secrets.hide_in_reply(f"the LLM endpoint {address.url} {cause}. {remedy}"))
