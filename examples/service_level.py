"""Hold the least stock that loses at most 0.25 sales a period."""

from shop import Shop, least_cost

import steadyrl as sr

print(sr.plan(Shop(penalty=0), at_most={"lost": 0.25}))
print("By a linear program: cost {:.3f}, price {:.2f}".format(*least_cost(0, most_lost=0.25)))
