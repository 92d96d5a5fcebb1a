"""What LAVIER's results depend on, apart from the model, the seed and the budget."""

import math
from dataclasses import dataclass

from ...errors import require_count, require_within


@dataclass(frozen=True)
class LavierSettings:
    """The fields of `Lavier`, which documents them."""

    effort: float = 10.0
    points: int | None = None
    first_anchors: int = 256
    most_anchors: int = 32_768
    visited_share: float = 0.4
    far_share: float = 0.25
    stage_share: float = 0.25
    epsilons: tuple[float, ...] = (0.0, 0.02, 0.05, 0.2)
    longest_hold: int = 20
    most_scenarios: int = 128
    accuracy: float = 2e-4
    most_listed: int = 30_000

    def __post_init__(self) -> None:
        require_within(0, math.inf, effort=self.effort, accuracy=self.accuracy)
        require_within(0, 1, visited_share=self.visited_share, stage_share=self.stage_share)
        require_within(0, 1 - self.visited_share, far_share=self.far_share)
        require_count("The number of epsilons", len(self.epsilons))
        for epsilon in self.epsilons:
            require_within(0, 1, epsilons=epsilon)
        require_count("points", self.points or 2, least=2)
        require_count("first_anchors", self.first_anchors, least=4)
        require_count("most_anchors", self.most_anchors, least=self.first_anchors)
        require_count("longest_hold", self.longest_hold)
        require_count("most_scenarios", self.most_scenarios)
        require_count("most_listed", self.most_listed, least=0)
