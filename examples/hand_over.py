"""A few lines for people, and a file for a server. This needs onnx and onnxruntime."""

import numpy as np
import onnxruntime
from shop import Shop, exact_cost

import steadyrl as sr


def served(states):
    rows = np.column_stack([states["coming"], states["stock"]]).astype(np.float32)
    return onnxruntime.InferenceSession("shop.onnx").run(["actions"], {"observations": rows})[0]


result = sr.plan(Shop())
print(explanation := result.explain())
result.export("shop.onnx")
forms = {"plan": result.policy.act, "rule": explanation.policy.act, "file": served}
for name, act in forms.items():
    print(f"The {name} costs exactly {exact_cost(act):.4f}")
