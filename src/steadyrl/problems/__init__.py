"""The built-in models. `BUILT_IN` maps each command-line name to its class."""

from ..model import Model
from .american_put import AmericanPut
from .lost_sales import LostSales
from .max_call import MaxCall
from .mountain_car import MountainCar
from .perishable import Perishable

BUILT_IN: dict[str, type[Model]] = {
    "lost-sales": LostSales,
    "perishable": Perishable,
    "american-put": AmericanPut,
    "max-call": MaxCall,
    "mountain-car": MountainCar,
}
