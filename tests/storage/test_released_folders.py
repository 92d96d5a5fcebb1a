"""Folders from a release load, and their policies act as they did then."""

import shutil
from contextlib import nullcontext

import numpy as np
import pytest
from storage.cases import FORMAT_1, MODELS, behaviour

import steadyrl as sr
from steadyrl.planning.lavier.table_policy import TablePolicy
from steadyrl.storage.archive import Archive, Series
from steadyrl.storage.saving import policy_encoder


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


@pytest.mark.filterwarnings("ignore:Some observations are not among", "ignore:The job in")
@pytest.mark.parametrize("name", MODELS)
def test_a_stored_policy_depends_on_no_default(name, tmp_path):
    """Every field is stored, so none is filled in from the code of a later version."""
    policy = sr.load(shutil.copytree(FORMAT_1 / name, tmp_path / name), MODELS[name]())
    stored = Archive(tmp_path / name, "result")
    document = (
        stored.read()[0] if stored.paths[0].exists() else Series.within(stored.folder).latest()[0]
    )
    assert fields_by_tag(document["policy"]) == fields_by_tag(
        policy_encoder(policy)(policy, "policy")
    )


def fields_by_tag(stored):
    if isinstance(stored, list):
        return set().union(*map(fields_by_tag, stored))
    if not isinstance(stored, dict):
        return set()
    own = {(stored["tag"], frozenset(stored["fields"]))} if "tag" in stored else set()
    return {pair for pair in own if pair[0] != "observer"} | fields_by_tag(list(stored.values()))
