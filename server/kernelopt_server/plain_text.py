"""Messages quote the user's code and a model's words. These keep an editor from reading such text as markup."""


def without_links(text: str) -> str:
    """Some editors make links, even to commands, of Markdown in a message."""
    return text.replace("](", "] (")


def plain(text: str) -> str:
    """For titles and progress, where VS Code also makes an icon of `$(name)`."""
    return without_links(text).replace("$(", "$ (")
