"""From format 1, which named Python classes and left constants to the code, to format 2.

The numbers here are those of SteadyRL 0.1.0. They never change, whatever today's defaults are.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .format import FORMAT, Decoder, Encoder, Json, Record, unknown

Arrays = dict[str, np.ndarray]

# Format 1 keyed what a policy assumes of its model by the words for a mismatch.
_INTERFACE = {
    "the observation's size was": "width",
    "the observation's parts were": "parts",
    "the number of features was": "features",
    "the actions were": "actions",
    "the objective was": "objective",
    "the limit on steps was": "limit",
}
_INTERPOLATION = Record(
    "interpolation-settings",
    {
        "locality": 1.0,
        "candidates_per_weight": 8,
        "least_candidates": 24,
        "shared_speedup": 4,
        "many_features": 16,
        "least_capacity": 4096,
        "capacity_factor": 8,
        "matched_dimensions": 16,
        "node_decimals": 7,
        "most_nodes": 32_768,
        "anchors_per_product": 6,
        "most_products": 120,
        "ridge": 1e-3,
        "weakest": 1e-5,
        "reach": 3.0,
        "zero_weight": 1e-9,
        "range_margin": 1e-4,
        "span_margin": 1e-3,
    },
)


def migrated(document: dict[str, Json], arrays: Arrays) -> tuple[dict[str, Json], Arrays]:
    """A result or a checkpoint of format 1, in format 2. Of a checkpoint, the policy is kept."""
    encode = Encoder(describe=dict)
    policy = encode(_Reader(arrays, dict, document)(document.get("policy")), "policy")
    examples = encode(_examples(document.get("policy"), arrays), "examples")
    accounts = {role: _account(document[role]) for role in ("model", "method")}
    return document | accounts | {
        "format": FORMAT,
        "policy": policy,
        "state": None,
        "examples": examples,
    }, encode.arrays


def is_figure_of_format_1(png: bytes) -> bool:
    """Those bore no mark of their own, but had one of three sizes."""
    size = int.from_bytes(png[16:20]), int.from_bytes(png[20:24])
    return b"Matplotlib" in png and size in ((1300, 380), (1000, 400), (550, 400))


def _examples(policy: Json, arrays: Arrays) -> Json:
    """Of the policies of format 1, only those with anchors kept the features of observations."""
    match policy:
        case {"object": [_, {"charts": {"tuple": [*charts]}}]}:
            fields = Decoder(arrays, dict)({"dict": charts[0]["object"][1] | {"frame": None}})
            names = {"observations": "observations", "allowed": "allowed", "inputs": "features"}
            return {key: fields[name][:128] for key, name in names.items()} | {"times": None}
    return None


def _distribution(actions: list[Any]) -> Record:
    """Over actions that are described by their labels, or by their two bounds."""
    if isinstance(actions[0], str):
        return Record("softmax", {"count": len(actions)})
    low, high = (tuple(np.ravel(bound).tolist()) for bound in actions)
    bounds = {"low": low, "high": high, "shape": np.shape(actions[0])}
    return Record("gaussian", bounds | {"furthest_mean": 1.5, "least_deviation": 0.01})


def _account(stored: Json) -> Json:
    module, _, name = stored["class"].partition(":")
    return stored | {"class": name, "built_in": module.startswith("steadyrl.")}


def _lists_states(document: dict[str, Json]) -> bool:
    """Whether a policy's anchors are all reachable states, which only the run's account shows."""
    if "history" in document:
        return document["history"][-1]["extrapolation"] is None
    return "reachable states" in str(document["state"])  # the reason why planning stopped


@dataclass(frozen=True)
class _Reader(Decoder):
    """Reads the objects of format 1 as records of format 2."""

    document: dict[str, Json]

    def __call__(self, stored: Json) -> Any:
        match stored:
            case {"jax": name}:
                return self({"array": name})
            case {"world": {"own": own, "name": name, "shape": shape}}:
                interface = {key: shape[words] for words, key in _INTERFACE.items()}
                return Record("observer", {"own": own, "name": name} | interface)
            case {"object": [str(name), fields]}:
                return self._record(name.partition(":")[2], self({"dict": fields}))
        return super().__call__(stored)

    def _record(self, name: str, fields: dict[str, Any]) -> Record:
        match name:
            case "AnchorPolicy" if _lists_states(self.document):
                tables = np.stack([stage.fields["table"] for stage in fields["stages"]])
                listed = {"states": fields["charts"][0], "tables": tables}
                return Record("table-policy", {"observer": fields["observer"]} | listed)
            case "AnchorPolicy":
                fields["anchor_sets"] = fields.pop("charts")
                return Record("anchor-policy", fields)
            case "Stage":
                return Record("anchor-stage", fields)
            case "Chart":
                return Record("anchor-set", fields | {"settings": _INTERPOLATION})
            case "Frame":
                return Record("frame", fields)
            case "SmoothPolicy":
                fields["coefficients"] = fields.pop("worth")
                del fields["anchors"], fields["temperature"]
                return Record("regression-policy", fields)
            case "Terms":
                pairs = np.triu_indices(min(len(fields["frame"].fields["stretch"]), 20))
                return Record("terms", fields | {"pairs": pairs, "reach": 3.0})
            # The published planners
            case "FittedPolicy":
                return Record("fitted-policy", fields)
            case "Quadratics":
                scaling, crossed = Record("scaling", fields), len(fields["centre"]) <= 16
                return Record("quadratics", {"scaling": scaling, "crossed": crossed})
            case "ActionFeatures":
                return Record("action-features", fields)
            case "AnchorValues":
                return Record("anchor-values", fields)
            case "LinearValues":
                return Record("linear-values", fields)
            # Learners and adapters
            case "LearnedPolicy":
                memory = Record("memory", {"recent": 4, "rates": (1 / 4, 1 / 16, 1 / 64)})
                added = {
                    "distribution": _distribution(fields["observer"].fields["actions"]),
                    "memory": memory if fields.pop("remembers") else None,
                }
                return Record("network-policy", fields | added)
            case "Mlp":
                return Record("mlp", fields | {"furthest": 5.0})
            case "BeliefPolicy":
                return Record("belief-policy", fields)
        raise unknown(f"a {name!r} of format 1")
