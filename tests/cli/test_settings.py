import numpy as np
import pytest

import steadyrl as sr
from steadyrl.cli.settings import arguments

DEFAULTS = {"costs": np.ones(2), "size": 3}


def test_settings_take_the_types_of_their_defaults():
    given = arguments("Shop", DEFAULTS, {"costs": "[1, 2.5]", "size": "1e2"})
    assert (2 * given["costs"]).tolist() == [2, 5]
    assert len(range(given["size"])) == 100


@pytest.mark.parametrize("text", ["cheap", "[1, [2, 3]]"])
def test_an_array_setting_must_hold_numbers(text):
    with pytest.raises(sr.SteadyError, match="array of numbers"):
        arguments("Shop", DEFAULTS, {"costs": text})
