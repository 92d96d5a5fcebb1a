"""The built-in models. `BUILT_IN` maps each command-line name to its class."""

from ..model import Model
from .american_put import AmericanPut
from .bandit_chain import BanditChain
from .chain import Chain
from .lost_sales import LostSales
from .max_call import MaxCall
from .mountain_car import MountainCar
from .perishable import Perishable
from .two_state import TwoState

BUILT_IN: dict[str, type[Model]] = {
    "lost-sales": LostSales,
    "perishable": Perishable,
    "american-put": AmericanPut,
    "max-call": MaxCall,
    "mountain-car": MountainCar,
    "two-state": TwoState,
    "chain": Chain,
    "bandit-chain": BanditChain,
}
