from pathlib import Path

from benchmarks.gates.races import races
from benchmarks.gates.verifying import RIGHT, WRONG, cases, softmax
from benchmarks.itemized import run_items

run_items(
    Path(__file__).parent,
    {
        "cpu/cases": lambda: cases(gpu=False, at_once=1),
        "gpu/1GB": lambda: softmax(1, RIGHT),
        "gpu/6GB": lambda: softmax(6, RIGHT),
        "gpu/6GB-wrong": lambda: softmax(6, WRONG),
        "gpu/cases": lambda: cases(gpu=True, at_once=4),
        "gpu/itself": lambda: races(100, (12, 20, 23, 26)),
        "gpu/gain": lambda: races(110, (25, 25, 26, 27)),
    },
)
