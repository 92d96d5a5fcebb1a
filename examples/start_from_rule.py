"""Plan from the rule that is in use today, and see what the plan gains on it."""

from shop import Shop, exact_cost, top_up

import steadyrl as sr

result = sr.plan(Shop(), start=top_up)
print("gain:", result.gain)
print(f"exactly: {exact_cost(top_up) - exact_cost(result.policy.act):.4f}")
