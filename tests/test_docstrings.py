import doctest
import inspect
import sys
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import steadyrl as sr

USUAL = {"eqx": eqx, "jax": jax, "jnp": jnp, "np": np, "Path": Path, "sr": sr}
NAMES = [name for name in sr.__all__ if name != "problems"]


@pytest.mark.filterwarnings("ignore:Some observations")
@pytest.mark.parametrize("name", NAMES)
def test_a_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    if name == "from_gymnax":
        pytest.importorskip("gymnax")
    monkeypatch.chdir(tmp_path)
    public = getattr(sr, name)
    names = vars(sys.modules[public.__module__]) | USUAL
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(public), names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > failed == 0


def test_the_reference_has_every_public_name():
    page = (Path(__file__).parents[1] / "docs" / "reference.md").read_text("utf-8")
    assert [name for name in NAMES if f"::: steadyrl.{name}\n" not in page] == []
