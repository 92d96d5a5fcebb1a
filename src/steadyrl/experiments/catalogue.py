"""The experiments by their command-line names, in the order of the papers."""

from .bandit_chain import BanditChainExperiment
from .chain import ChainExperiment
from .experiment import Experiment
from .puck_world import PuckWorldExperiment
from .three_state import ThreeStateExperiment
from .three_state_hard import ThreeStateHardExperiment
from .two_state import TwoStateExperiment

EXPERIMENTS: dict[str, type[Experiment]] = {
    experiment.name: experiment
    for experiment in (
        TwoStateExperiment,
        ChainExperiment,
        BanditChainExperiment,
        ThreeStateExperiment,
        ThreeStateHardExperiment,
        PuckWorldExperiment,
    )
}
