"""A Helion config that is pinned for the workload's shapes alone would miss every variation, as those are smaller.

So where values or layouts vary, it is imposed. Where shapes vary, the source has its way.
"""

from kernelopt.jobs.codec import decode
from kernelopt.jobs.helion import Forcing
from kernelopt.jobs.records import Edit, Launch
from kernelopt.worker.judge.cases import Case
from kernelopt.worker.judge.runners import Runner
from kernelopt.worker.judge.session import Session


def stretched(session: Session, runner: Runner, edit: Edit) -> dict[int, Edit]:
    """For each call of the workload that has such a config: the edit, with that config at smaller sizes too."""
    found: dict[int, Edit] = {}
    for call, inputs in enumerate(session.calls if runner.ask("uses_helion") else ()):
        with session.leased():
            session.stage(runner, inputs)
            launches = [decode(Launch, each) for each in runner.ask("foresee", edit=edit)]
        for launch in launches:
            if launch.helion and launch.helion.choice == "pinned":
                forcing = Forcing(launch.kernel, launch.helion.arguments, launch.helion.config, or_smaller=True)
                found[call] = Edit(edit.files, found.get(call, edit).pins | forcing.pins)
    return found


def suits(case: Case) -> bool:
    recipe = case.inputs.recipe
    return bool(recipe.sizes) and (case.variation is None or recipe.change is not None)
