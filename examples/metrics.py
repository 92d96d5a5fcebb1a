"""Measure more than the reward, and look at the steps."""

from functools import partial

import pandas as pd
from shop import Shop, exact_averages, top_up

import steadyrl as sr

rules = {"to 16": partial(top_up, level=16), "to 18": top_up}
print(sr.compare(Shop(), rules))
for name, rule in rules.items():
    print("{}, exactly: left {:.4f}, lost {:.4f}".format(name, *exact_averages(rule)))

table = sr.simulate(Shop(), top_up, episodes=10, steps=200)
print(pd.DataFrame(table).head(4))
table.plot().savefig("steps.png")
