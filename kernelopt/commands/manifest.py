"""What a run was asked to do: its run.json."""

from dataclasses import dataclass

from kernelopt import __version__
from kernelopt.errors import KernelOptError
from kernelopt.jobs.codec import decode
from kernelopt.settings import Effort
from kernelopt.store.lessons import Experience
from kernelopt.store.runs import RunFolder
from kernelopt.targets.stored import Stored


@dataclass(frozen=True)
class Team:
    """No address and no key: those are the settings of whoever resumes the run."""

    model: str
    batch: bool
    token_budget: int
    effort: Effort
    experience: Experience  # as it was when the run began


@dataclass(frozen=True)
class Manifest:
    source: Stored
    agents: Team | None = None
    tested: bool = False  # whether gate 3 ends with a test command, which only the user may name
    kernelopt: str = __version__
    kernels_only: bool = False  # of a model: its dispatch plan stays


def read_manifest(folder: RunFolder) -> Manifest:
    try:
        return decode(Manifest, folder.manifest())
    except (TypeError, AttributeError) as error:
        raise KernelOptError(f"run.json of run {folder.id} is damaged: {error}") from error
