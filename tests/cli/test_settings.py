from dataclasses import dataclass, field

import numpy as np
import pytest

import steadyrl as sr
from steadyrl.cli.settings import arguments, parameters
from steadyrl.cli.sources import Source


@dataclass
class Shop(sr.NumpyModel):
    costs: np.ndarray = field(default_factory=lambda: np.ones(2))
    size: int = 3


DEFAULTS = parameters(Shop)


def test_settings_take_the_types_of_their_defaults():
    given = arguments("Shop", DEFAULTS, {"costs": "[1, 2.5]", "size": "1e2"})
    assert (2 * given["costs"]).tolist() == [2, 5]
    assert len(range(given["size"])) == 100


@pytest.mark.parametrize("text", ["cheap", "[1, [2, 3]]"])
def test_an_array_setting_must_hold_numbers(text):
    with pytest.raises(sr.SteadyError, match="array of numbers"):
        arguments("Shop", DEFAULTS, {"costs": text})


def test_setting_a_plain_attribute_says_how_to_make_it_a_field(tmp_path):
    (tmp_path / "own.py").write_text("import steadyrl\nclass Own(steadyrl.Model):\n    price = 1")
    with pytest.raises(sr.SteadyError, match="Give it a type"):
        Source(f"{tmp_path}/own.py:Own", {"price": "2"}).model()
