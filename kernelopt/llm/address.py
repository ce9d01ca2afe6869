"""Where the endpoint is and how to sign in to it, from the user's own settings and environment."""

import base64
import os
import re
from dataclasses import dataclass
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from kernelopt.llm.records import Unreachable
from kernelopt.llm.secrets import Secrets

OPENAI = "https://api.openai.com/v1"
OLLAMA_PORT = 11434


@dataclass(frozen=True, repr=False)
class Address:
    url: str  # without credentials or query
    query: dict[str, str]
    authorization: str | None  # the header's value
    key_variable: str
    secrets: Secrets

    @property
    def looks_like_ollama(self) -> bool:
        return urlsplit(self.url).port == OLLAMA_PORT


def locate(base_url: str | None) -> Address:
    azure = _variable("AZURE_OPENAI_ENDPOINT")
    if base_url and base_url.strip():
        parts = _split(base_url.strip(), "the endpoint's address")
    elif given := _variable("OPENAI_BASE_URL"):
        parts = _split(given, "OPENAI_BASE_URL")
    elif azure:
        parts = _split(azure, "AZURE_OPENAI_ENDPOINT")
        parts = parts._replace(path=re.sub(r"/openai(/.*)?$", "", parts.path.rstrip("/")) + "/openai/v1", query="")
        return _signed(parts, on_azure=True)
    elif _variable("OPENAI_API_KEY"):
        parts = urlsplit(OPENAI)
    else:
        raise Unreachable(
            "no LLM endpoint is set: set OPENAI_API_KEY for OpenAI, or OPENAI_BASE_URL for another endpoint "
            "(such as http://localhost:8080/v1), or use --llm-batch"
        )
    return _signed(parts, on_azure=(parts.hostname or "").endswith(".azure.com"))


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _split(url: str, source: str) -> SplitResult:
    # The message leaves the address out: in a malformed one, a password cannot be told from the rest.
    malformed = Unreachable(
        f"{source} is not a usable URL: write it like http://localhost:8080/v1, with any password percent-encoded"
    )
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.port != 0 and (parts.hostname or "").encode("idna")
    except ValueError:
        raise malformed from None
    if not usable or " " in url or not url.isprintable() or "@" in parts.query + parts.fragment:
        raise malformed
    return parts


def _signed(parts: SplitResult, on_azure: bool) -> Address:
    variable = "AZURE_OPENAI_API_KEY" if on_azure and _variable("AZURE_OPENAI_API_KEY") else "OPENAI_API_KEY"
    key = _variable(variable)
    if not re.fullmatch(r"[!#-&(-~]*", key):
        raise Unreachable(f"{variable} holds a space, a quote or a character that no key has: set it to the key alone")
    authorization = f"Bearer {key}" if key else None
    query = dict(parse_qsl(parts.query))
    hidden = [value for name, value in query.items() if name != "api-version"]
    if parts.username or parts.password:
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        token = base64.b64encode(f"{user}:{password}".encode()).decode()
        authorization = f"Basic {token}"
        hidden += [token, f"{user}:{password}", password or user, parts.password or ""]
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
    secrets = Secrets.known(*hidden, *(quote(value, safe="") for value in hidden))
    return Address(url, query, authorization, variable, secrets)
