"""From values to places in a plot."""

import math
from dataclasses import dataclass

STEPS = (1, 2, 2.5, 5, 10)
MOST_TICKS = 7


@dataclass(frozen=True)
class Tick:
    at: float
    label: str


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    start: float  # where `low` is drawn
    end: float
    logarithmic: bool = False

    def __call__(self, value: float) -> float:
        low, high, value = (math.log(each) if self.logarithmic else each for each in (self.low, self.high, value))
        return round(self.start + (self.end - self.start) * (value - low) / (high - low), 1)

    def ticks(self, unit: str = "", whole: bool = False) -> tuple[Tick, ...]:
        values = self._decades() if self.logarithmic else self._steps()
        shown = (value for value in values if self.low <= value <= self.high and not (whole and value % 1))
        return tuple(Tick(self(value), f"{value:,g}{unit}") for value in shown)

    def _steps(self) -> list[float]:
        least = (self.high - self.low) / MOST_TICKS
        decade = 10.0 ** math.floor(math.log10(least))
        step = next(each * decade for each in STEPS if each * decade >= least)
        return [round(count * step, 9) for count in range(math.floor(self.high / step) + 1)]

    def _decades(self) -> list[float]:
        powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        return [digit * 10.0**power for power in powers for digit in ((1, 2, 5) if len(powers) <= 4 else (1,))]
