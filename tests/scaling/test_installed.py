"""Libraries and the user's own code, in each way that Python finds them."""

import json
import sys

import equinox
import pytest

from steadyrl.installed import is_installed

RECORD = "lib-1.dist-info/RECORD"


@pytest.mark.parametrize(
    ("files", "file"),
    [
        ({}, ".local/lib/python3.11/site-packages/lib/core.py"),
        ({}, "usr/lib/python3/dist-packages/lib/core.py"),
        ({f"target/{RECORD}": "lib/core.py,,"}, "target/lib/core.py"),
        ({f"script/{RECORD}": "lib/core.py,,"}, "script/lib/core.py"),
        ({f"target/{RECORD}": "lib/core.py,,"}, "checkout/lib/core.py"),
        (
            {
                f"target/{RECORD}": "_lib.pth,,",
                "target/_lib.pth": "../project/src",
                "project/src/lib/__init__.py": "",
            },
            "project/src/lib/core.py",
        ),
        (
            {f"target/{RECORD}": "finder.py,,", "target/lib-1.dist-info/top_level.txt": "lib"},
            "project/lib/core.py",
        ),
    ],
    ids=["user", "Debian", "target", "beside", "PYTHONPATH", "editable", "editable by a finder"],
)
def test_a_library_is_known_wherever_it_lies(files, file, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(sys, "path", [str(tmp_path / "script"), str(tmp_path / "target")])
    assert is_installed("lib.core", str(tmp_path / file))
    assert not is_installed("_problem_core", str(tmp_path / file))
    for folder in ("script", "target", "project"):
        assert not is_installed("shop", str(tmp_path / folder / "shop.py"))


def test_a_scripts_neighbour_may_have_a_librarys_name(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for module in (json, equinox):
        assert is_installed(module.__name__, module.__file__)
        assert not is_installed(module.__name__, str(tmp_path / f"{module.__name__}.py"))
