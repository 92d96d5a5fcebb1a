"""The built-in models. `BUILT_IN` maps each command-line name to its class."""

from ..model import Model
from .acrobot import Acrobot
from .american_put import AmericanPut
from .bandit_chain import BanditChain
from .battery import Battery
from .call_admission import CallAdmission
from .cartpole import Cartpole
from .chain import Chain
from .dual_sourcing import DualSourcing
from .joint_replenishment import JointReplenishment
from .lost_sales import LostSales
from .max_call import MaxCall
from .mountain_car import MountainCar
from .pendulum import Pendulum
from .perishable import Perishable
from .puck_world import PuckWorld
from .serial import Serial
from .three_state import ThreeState, ThreeStateHard
from .two_state import TwoState

BUILT_IN: dict[str, type[Model]] = {
    "lost-sales": LostSales,
    "perishable": Perishable,
    "serial": Serial,
    "joint-replenishment": JointReplenishment,
    "dual-sourcing": DualSourcing,
    "battery": Battery,
    "american-put": AmericanPut,
    "max-call": MaxCall,
    "mountain-car": MountainCar,
    "two-state": TwoState,
    "chain": Chain,
    "bandit-chain": BanditChain,
    "three-state": ThreeState,
    "three-state-hard": ThreeStateHard,
    "puck-world": PuckWorld,
    "call-admission": CallAdmission,
    "cartpole": Cartpole,
    "acrobot": Acrobot,
    "pendulum": Pendulum,
}
