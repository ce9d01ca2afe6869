"""The proposer for a kind of target, with or without the agents."""

from kernelopt.agents.model import ModelAgents
from kernelopt.agents.team import Agents, Opening
from kernelopt.commands.manifest import Manifest, Team
from kernelopt.search.budget import Budget
from kernelopt.search.proposer import Proposer
from kernelopt.targets.triton import TritonTarget
from kernelopt.tuner.both import THOROUGH_S, Tuners
from kernelopt.tuner.helion.tuner import Effort
from kernelopt.tuner.model.tuner import ModelTuner


def tuner_for(target: TritonTarget, manifest: Manifest, budget: Budget) -> Proposer:
    if target.subject.model:
        return ModelTuner(target, manifest.kernels_only)
    return Tuners(target, budget.control.progress, Effort(thorough=budget.seconds >= THOROUGH_S))


def agents_for(target: TritonTarget, manifest: Manifest, team: Team, run: str, budget: Budget) -> Agents | ModelAgents:
    def hire(version: TritonTarget, opening: Opening | None = None) -> Agents:
        return Agents(version, run, team.effort, team.experience, budget.control.progress, opening)

    if target.subject.model:
        return ModelAgents(target, ModelTuner(target, manifest.kernels_only), team.effort.prompt_tokens, hire)
    return hire(target)
