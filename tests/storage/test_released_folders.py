"""Folders from a release load, and their policies act as they did then."""

import shutil
from contextlib import nullcontext

import numpy as np
import pytest
from storage.cases import FORMAT_1, MODELS, behaviour

import steadyrl as sr
from steadyrl.planning.table_policy import TablePolicy


def assert_behaves(name, policy, expected):
    found = behaviour(name, policy)
    for key, wanted in expected.items():
        if wanted.dtype.kind == "i":
            np.testing.assert_array_equal(found[key], wanted, key)
        else:
            np.testing.assert_allclose(found[key], wanted, 1e-5, 1e-5, err_msg=key)


@pytest.mark.filterwarnings("ignore:Some observations are not among")
@pytest.mark.parametrize("name", MODELS)
def test_a_policy_of_format_1_acts_as_it_did(name, tmp_path):
    folder = shutil.copytree(FORMAT_1 / name, tmp_path / name)
    unfinished = name.startswith("unfinished")
    with pytest.warns(UserWarning, match="unfinished") if unfinished else nullcontext():
        policy = sr.load(folder, MODELS[name]())
    assert_behaves(name, policy, np.load(folder / "expected.npz"))
    is_table = isinstance(getattr(policy, "planned", policy), TablePolicy)
    assert is_table == name.startswith(("exact", "listed"))
