"""Eighteen textbook plants, three of each of six kinds. The models are standard; the settings are this course's.

The last of each kind was set aside before the trainer was designed, and no default may be tuned on it.
"""

from . import economic, least_fuel, nonholonomic, state_limits, underactuated, unstable

KINDS = [unstable, underactuated, nonholonomic, economic, least_fuel, state_limits]
PLANTS = {plant.__name__: plant for kind in KINDS for plant in kind.PLANTS}
SET_ASIDE = [kind.PLANTS[-1].__name__ for kind in KINDS]
