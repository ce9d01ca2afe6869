"""What `runs RUN` answers."""

from pathlib import Path

from kernelopt.cli import evidence, searching
from kernelopt.cli.answer import Answer
from kernelopt.cli.story import told
from kernelopt.jobs.codec import encode
from kernelopt.store.runs import RunFolder
from kernelopt.story.page import page
from kernelopt.story.reading import read_run
from kernelopt.system.editing import write


def answer(folder: RunFolder, html: str | None) -> Answer:
    run = read_run(folder)
    story, result = run.story, run.result and searching.from_here(run.result)
    if run.document and result:
        document = run.document | {"rejected": encode(result.rejected)}
    else:
        document = {"outcome": None, "speedup": None, "gates": [], "diff": "", "run": story.run, "target": story.target}
    document |= {"story": encode(story)}
    if html is None:
        return Answer(document, told(story, result))
    coverage = [*evidence.coverage(result.gates, result.terms), ("seed", str(result.seed))] if result else []
    write(Path(html), page(story, result, coverage).encode())
    return Answer(document, [f"Wrote {html}."])
