"""A policy as an ONNX file, which holds the model's features and limits too."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator

from .. import xla
from ..arrays import take
from ..errors import SteadyError
from ..files import write_whole
from ..networks.encoding import Actor, Encoding
from ..networks.experience import Interface
from ..networks.heads import Head
from ..networks.imitation import imitating
from ..networks.network import Network
from ..networks.policy import ActorPolicy, NetworkPolicy
from ..policy import Observer, Policy, View
from ..simulation.environment import Environment
from ..simulation.intervals import Estimate
from ..simulation.typed import flattened
from ..spec import as_limits, provides
from .examples import Examples, loss_of
from .lifting import lifted
from .onnx_graph import UnsupportedError, to_onnx

# A distilled network may lose this share of the value.
_MOST_LOSS = 0.005
# It gets this many rounds of so many examples and updates, unless an earlier one loses little.
_ROUNDS, _EXAMPLES, _UPDATES, _HIDDEN = 4, 16_384, 2000, (64, 64)
# The file is run on so many observations. Rounding may flip this share of close decisions.
_CHECKED, _FLIPPED = 512, 0.01
_MOST_ENTRIES = 10**7

Method = Callable[[Any], Any]  # of one row of an observation, in a trace


@xla.preferring_cpu()
def export(environment: Environment, policy: Policy, path: Path) -> Estimate | None:
    """Write the file, and return what a distilled network loses, if one was needed."""
    observer = environment.observer
    examples = Examples.of(environment, policy, policy, _EXAMPLES, 0)
    features, allowed = (
        _portable(observer, name, examples.view) for name in ("features", "allowed")
    )
    table, loss, network = _Table.of(policy), None, policy
    if allowed is None and table is None:
        raise SteadyError(
            f"{observer.spec.name}.allowed cannot be put in an ONNX file, so the file could take "
            "forbidden actions. Write it with arithmetic, comparisons and NumPy's functions alone."
        )
    if not (isinstance(policy, NetworkPolicy) and features):
        network, loss = _distilled(
            environment, policy, examples, features is not None, table is not None
        )
    graph = _Graph(network, table, features or (lambda row: row), allowed)  # type: ignore[arg-type]
    try:
        model = to_onnx(graph, graph.widths, graph.outputs)
    except UnsupportedError as error:
        raise SteadyError(
            f"This policy's network has an operation that cannot be exported: {error}."
        ) from None
    _require_agreement(model, graph, policy if table else network, examples)
    helper.set_model_props(model, {"columns": ",".join(observer.columns)})
    write_whole(path, model.SerializeToString())
    return loss


class _Table(NamedTuple):
    """Listed observations in lexical order, and their actions at each stage."""

    rows: np.ndarray
    actions: np.ndarray

    @classmethod
    def of(cls, policy: Policy) -> "_Table | None":
        listed, stages = policy.listed_observations, policy.observer.spec.objective.stages
        if listed is None or stages * len(listed) > _MOST_ENTRIES:
            return None
        view = policy.observer.view(listed[np.lexsort(listed.astype(np.float32).T[::-1])])
        actions = [
            policy.decide_by_stage(view, np.full(len(listed), stage)) for stage in range(stages)
        ]
        return cls(view.observations.astype(np.float32), np.array(actions))

    def find(self, row: Any, stage: Any) -> tuple[Any, Any]:
        """Whether a row is listed, and its action if so, by bisection."""
        rows, place, weights = jnp.asarray(self.rows), 0, np.arange(len(row))
        for power in reversed(range(len(rows).bit_length())):
            other = jnp.minimum(place + 2**power, len(rows) - 1)
            first = [
                jnp.where(side, weights, len(row)).min()
                for side in (rows[other] > row, rows[other] < row)
            ]
            place = jnp.where(first[0] < first[1], place, other)
        return (rows[place] == row).all(), jnp.asarray(self.actions)[stage, place]


@dataclass(frozen=True)
class _Graph:
    """What the file computes for one row of the columns that `steadyrl act` reads."""

    network: NetworkPolicy
    table: _Table | None
    features: Method
    allowed: Method | None

    @property
    def widths(self) -> dict[str, int]:
        memory = self.network.initial_memory().size
        return {"observations": len(self.network.observer.columns)} | (
            {"memory": memory} if memory else {}
        )

    @property
    def outputs(self) -> list[str]:
        return ["actions", "next_memory"][: len(self.widths)]

    def __call__(self, columns: Any, memory: Any = np.zeros(0)) -> list[Any]:  # noqa: B008
        spec, width = self.network.observer.spec, self.network.observer.layout.width
        row, staged = columns[:width], spec.objective.staged
        stage = columns[-1].astype(int).clip(0, spec.objective.stages - 1) if staged else 0
        allowed: Any = self.allowed(row) if self.allowed else jnp.asarray(spec.actions.unlimited)
        mask = (
            columns[width : len(columns) - staged]
            if spec.separate_mask
            else self.network.observer.own_mask(row[None])
        )
        if mask is not None:
            allowed &= (
                jnp.hstack(jax.tree.leaves(mask)).ravel()[np.cumsum(spec.actions.unlimited) - 1]
                != 0
            )
        view = View(row[None], self.features(row)[None], allowed[None])
        [action], [memory] = self.network.decide(view, memory[None], stage, None)
        if self.table:
            listed, known = self.table.find(row, stage)
            action = jnp.where(listed, known, action if self.allowed else spec.actions.invalid)
        return [action, memory][: len(self.widths)]


def _portable(observer: Observer, name: str, view: View) -> Method | None:
    """The observer's `features` or `allowed`, if a graph can compute the same."""
    spec, layout, model = observer.spec, observer.layout, getattr(observer, "model", None)

    def method(row: Any) -> Any:
        batch = layout.unpack(row[None])
        if observer.traceable:
            return getattr(observer, name)(batch)[0]
        if model is None or not provides(model, name):
            return jnp.asarray(getattr(observer, name)(row[None])[0])
        finish = flattened if name == "features" else lambda given: as_limits(spec, [given], jnp)[0]
        return lifted(getattr(model, name), finish)(take(batch, 0))

    # Whatever goes wrong, the model's own code is at fault only for being out of reach.
    with suppress(Exception):
        rows = view.observations[:_CHECKED]
        graph = to_onnx(lambda row: [method(row)], {"rows": layout.width}, ["found"])
        [found] = ReferenceEvaluator(graph).run(None, {"rows": rows.astype(np.float32)})
        expected = getattr(observer, name)(rows)
        if np.allclose(
            found,
            expected,
            1e-4,
            1e-4 * np.abs(np.nan_to_num(1.0 * expected, posinf=0, neginf=0)).max(0),
        ):
            return method
    return None


class _Featureless(Observer):
    """An observer whose features are the observations themselves."""

    def __init__(self, own: Observer) -> None:
        self.spec, self.layout, self.allowed = own.spec, own.layout, own.allowed


def _distilled(
    environment: Environment,
    teacher: Policy,
    examples: Examples,
    with_features: bool,
    beside_table: bool,
) -> tuple[ActorPolicy, Estimate | None]:
    """A network that imitates the teacher, and its loss. Beside a table it only fills the gaps."""
    spec, rng, best = environment.spec, np.random.default_rng(0), None
    observer = environment.observer if with_features else _Featureless(environment.observer)
    interface = Interface(spec.objective, Head(spec.actions), observer.feature_count)
    noise = np.ones((spec.actions.size, 1), np.float32)
    for number in range(1, _ROUNDS + 1):
        (rows, _, allowed), stages, actions = examples
        inputs = interface.inputs(observer.features(rows), np.zeros((len(rows), 0)), stages)
        encoding = Encoding.of(inputs.T, 1.0 * actions.reshape(len(rows), -1))
        actor = Actor(encoding, Network.new(encoding.size, _HIDDEN, interface.head.outputs, rng))
        actor = imitating(interface, actor, (inputs, allowed, actions), number * _UPDATES, 0.0, rng)
        student = ActorPolicy.of(observer, interface, actor, noise)
        if beside_table:
            return student, None
        _, loss, share = loss_of(environment, student, teacher, number)
        best = min(best or (share, student, loss), (share, student, loss), key=lambda one: one[0])
        if share <= _MOST_LOSS / 2:
            break
        examples = examples.plus(Examples.of(environment, teacher, student, _EXAMPLES, number))
    assert best is not None
    if not best[0] <= _MOST_LOSS:
        raise SteadyError(
            f"This policy is not a network, and the best network that imitates it loses "
            f"{best[0]:.2%} of its value, more than {_MOST_LOSS:.1%}. Nothing was written. "
            "Plan with PairedGradient(), whose network is exported as it is."
        )
    return best[1], best[2]


def _require_agreement(model: Any, graph: _Graph, policy: Policy, examples: Examples) -> None:
    """The file, run by ONNX's own reference, must act as the policy does."""
    observer, spec = policy.observer, policy.observer.spec
    (rows, _, allowed), stages, _ = take(examples, np.s_[:: len(examples.stages) // _CHECKED + 1])
    columns = [
        rows,
        allowed[:, spec.actions.unlimited.astype(bool) & spec.separate_mask],
        *[stages] * spec.objective.staged,
    ]
    given = {
        "observations": np.column_stack(columns),
        "memory": graph.network.initial_memory(len(rows)),
    }
    outputs: Any = ReferenceEvaluator(model).run(
        None, {name: given[name].astype(np.float32) for name in graph.widths}
    )
    found, expected = outputs[0], policy.decide_by_stage(observer.view(rows, allowed), stages)
    same = np.isclose(
        found, expected, 1e-3, 1e-3 * np.abs(expected).max(0) * (not spec.actions.whole)
    )
    if np.mean(~same) > _FLIPPED:
        raise SteadyError(
            f"In float32, an exported graph would differ from this policy in {np.mean(~same):.0%} "
            "of its decisions. Nothing was written. Give the observations a smaller range."
        )
