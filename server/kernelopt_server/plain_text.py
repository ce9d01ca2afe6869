"""Messages quote the user's code and a model's words. These keep an editor from reading such text as markup."""

import re

from lsprotocol import types


def without_links(text: str) -> str:
    """Some editors make links, even to commands, of Markdown in a message."""
    return text.replace("](", "] (")


def plain(text: str) -> str:
    """For titles and progress, where VS Code also makes an icon of `$(name)`."""
    return without_links(text).replace("$(", "$ (")


def fenced(client: types.ClientCapabilities, text: str) -> types.MarkupContent:
    """For a hover. The text names the user's arguments, so it stays in a fence that nothing in it can close."""
    document = client.text_document
    if types.MarkupKind.Markdown not in ((document and document.hover and document.hover.content_format) or ()):
        return types.MarkupContent(types.MarkupKind.PlainText, text)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return types.MarkupContent(types.MarkupKind.Markdown, f"{fence}text\n{text}\n{fence}")
