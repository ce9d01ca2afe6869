"""A story as one HTML page, which runs no script and loads nothing."""

import base64
import hashlib
import re
from collections.abc import Iterator, Sequence
from importlib import resources

from kernelopt.search.result import Result
from kernelopt.story import wording
from kernelopt.story.progress import progress
from kernelopt.story.records import Story
from kernelopt.story.roofline import Bandwidth, Roofline, limits
from kernelopt.story.visible import visible

KINDS = {"+": "added", "-": "removed", "@": "hunk"}


def page(story: Story, result: Result | None, coverage: Sequence[wording.Row] = ()) -> str:
    import jinja2  # only this flag needs it
    from markupsafe import Markup

    def shown(value: object) -> object:
        return value if isinstance(value, Markup) else visible(str(value))

    environment = jinja2.Environment(
        autoescape=True, finalize=shown, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    style, view = _template("page.css"), limits(story)
    return environment.from_string(_template("page.html")).render(
        story=story,
        result=result,
        coverage=coverage,
        progress=progress(story),
        roofline=view if isinstance(view, Roofline) else None,
        bandwidth=view if isinstance(view, Bandwidth) else None,
        say=wording,
        diff_lines=_diff_lines,
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    )


def _template(name: str) -> str:
    return resources.files(__package__).joinpath("templates", name).read_text("utf-8")


def _diff_lines(diff: str) -> Iterator[tuple[str, str]]:
    for line in re.split(r"\r?\n", diff.rstrip("\r\n")):
        yield "file" if line.startswith(("--- a/", "+++ b/")) else KINDS.get(line[:1], "same"), line
