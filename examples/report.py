"""What a result shows: a short report, and a figure."""

from shop import Shop, least_cost

import steadyrl as sr

result = sr.plan(Shop())
print(result)
print(f"The optimum, by a linear program: {-least_cost()[0]:.4f}")
result.plot().savefig("plan.png")
