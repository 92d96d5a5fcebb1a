"""Find the best parameters of a rule, beside an exact calculation for those nearby."""

from functools import partial
from itertools import product

from shop import Shop, exact_cost, top_up

import steadyrl as sr

print("tuned:", sr.tune(Shop(), top_up, level=(0, 40), cap=(1, 10)))
cost, level, cap = min(
    (exact_cost(partial(top_up, level=level, cap=cap)), level, cap)
    for level, cap in product(range(14, 22), range(4, 9))
)
print(f"exactly: level={level}, cap={cap}: {-cost:.4f}")
