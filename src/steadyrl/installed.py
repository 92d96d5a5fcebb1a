"""Tells installed libraries from the user's own code, wherever and however they were installed."""

import sys
import sysconfig
from collections import defaultdict
from functools import cache
from importlib.metadata import distributions
from pathlib import Path


def is_installed(module: str, file: str) -> bool:
    """Whether the module of this name, which was loaded from `file`, is part of a library."""
    package, path = module.partition(".")[0], Path(file).absolute()
    depth = module.count(".") + (path.stem == "__init__")
    root = path.parents[min(depth, len(path.parents) - 1)].resolve()  # its entry in `sys.path`
    if package == __package__ or root.name in ("site-packages", "dist-packages"):
        return True
    if root == Path(sysconfig.get_path("stdlib")).resolve():
        return True
    roots = _installed_packages(tuple(sys.path)).get(package, ())
    # Beside a script, a module with a library's name is the user's own, unless pip put it there.
    return root in roots or (bool(roots) and root != Path(sys.path[0]).resolve())


@cache
def _installed_packages(search_path: tuple[str, ...]) -> dict[str, set[Path]]:
    """The folders that hold the metadata of each top-level module or package."""
    packages = defaultdict(set)
    for distribution in distributions(path=list(search_path)):
        root = Path(str(distribution.locate_file(""))).resolve()
        record = (distribution.read_text("RECORD") or "").splitlines()
        entries = {line.partition(",")[0].partition("/")[0] for line in record}
        names = {entry.removesuffix(".py") for entry in entries}
        if record:
            names.update((distribution.read_text("top_level.txt") or "").split())
        # An editable install records only a file that names the folders of its sources.
        for listing in (root / entry for entry in entries if entry.endswith(".pth")):
            lines = listing.read_text(errors="replace").splitlines() if listing.exists() else []
            for line in lines:
                if line and not line.startswith(("#", "import")):
                    names.update(file.parent.name for file in (root / line).glob("*/__init__.py"))
        for name in names:
            packages[name].add(root)
    return packages
