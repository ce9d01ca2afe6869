"""The workers that the settings name: on this machine, behind a command, or in a Ray cluster."""

import functools
from contextlib import AbstractContextManager

from kernelopt.jobs.blobs import Blobs
from kernelopt.pool import cluster
from kernelopt.pool.base import Pool
from kernelopt.pool.connection import Route
from kernelopt.pool.control import Control
from kernelopt.pool.crew import Crew
from kernelopt.pool.worker import Worker
from kernelopt.settings import Settings

LARGEST_CREW = 8  # a step of the search has too few candidates for more


def open_pool(
    settings: Settings, blobs: Blobs, control: Control, gpu: bool = True, for_a_search: bool = False
) -> AbstractContextManager[Pool]:
    if settings.ray:
        gpus = (settings.gpus or usable_gpus(settings, control)) if for_a_search else 1
        hire = functools.partial(Worker, cluster.route_to(settings.ray, settings.worker, gpu), blobs)
        return Crew(hire, min(gpus, LARGEST_CREW), control)
    if settings.worker:
        return Worker(Route.through(settings.worker, gpu), blobs, control)
    return Worker.local(settings.python, blobs, control, gpu)


def usable_gpus(settings: Settings, control: Control) -> int:
    if settings.ray is None:
        return 1
    there = cluster.count_gpus(settings.ray, control)
    return min(there, settings.gpus or there)
