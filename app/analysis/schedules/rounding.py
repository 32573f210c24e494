"""How far a logged rate may be from the true one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...domain.series import Floats

# As a share of the highest rate: far above the error of the arithmetic, far below the change of one step.
_ARITHMETIC = 1e-10
_FLOAT32 = 1.2e-7
_DIGITS = (4, 5, 6, 7)
_DECIMALS = 8


@dataclass(frozen=True)
class Rounding:
    """The coarsest rounding that the rates could have been through."""

    absolute: float
    relative: float
    digits: int | None
    exact: bool

    @classmethod
    def of(cls, rates: Floats) -> Self:
        rates = rates[rates > 0]
        leading = rates / _magnitudes(rates)
        digits = next((digits for digits in _DIGITS if _are_whole(leading * 10 ** (digits - 1))), None)
        decimals = _are_whole(rates * 10**_DECIMALS) and rates.max() < 1
        single = bool((rates.astype(np.float32) == rates).all())
        absolute = max(_ARITHMETIC * float(rates.max()), 0.5 * 10**-_DECIMALS * decimals)
        return cls(absolute, _FLOAT32 * single, digits, not (digits or decimals or single))

    def errors(self, rates: Floats) -> Floats:
        errors = self.absolute + self.relative * rates
        return np.maximum(errors, 5 * 10.0**-self.digits * _magnitudes(rates)) if self.digits else errors


def _magnitudes(rates: Floats) -> Floats:
    return np.asarray(np.exp(np.log(10) * np.floor(np.log10(rates) + 1e-12)))


def _are_whole(values: Floats) -> bool:
    return bool((np.abs(values - values.round()) <= 1e-13 * values).all())
