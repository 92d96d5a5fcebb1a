"""DynaPlex's own lost-sales model, with the features that its tuned settings need."""

from dataclasses import dataclass
from typing import Final

import numpy as np
from dynaplex.modelling import DiscreteDist, Featurizer, GlobalStateWriter, featurizer
from dynaplex.models.lost_sales import LostSalesMDP, State

from .inventory import MEAN_DEMAND, ORDERS, PENALTY, Inventory


def lost_sales(lead_time):
    return LostSalesMDP(float(PENALTY), 1.0, lead_time, DiscreteDist.poisson(MEAN_DEMAND))


@featurizer
@dataclass(slots=True)
class Standardised(Featurizer):
    mdp: Final[LostSalesMDP]
    v: Final[GlobalStateWriter]

    def write_features(self, state: State) -> None:
        self.v.append((state.on_hand - 7.0) / 3.0)
        for place in range(len(state.pipeline)):
            self.v.append((state.pipeline[place] - 4.5) / 2.0)


def orders(agent, states, _):
    """An agent's actions, with the same features computed for a whole batch."""
    features = np.column_stack([(states[:, 0] - 7) / 3, (states[:, 1:] - 4.5) / 2])
    most = Inventory(states.shape[1]).permitted(states, ORDERS)
    return agent.act(dict.fromkeys(agent.spec, features), np.arange(ORDERS) <= most[:, None])
