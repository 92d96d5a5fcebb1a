"""SteadyRL turns a simulator into a good policy.

Names load on first use, so that the command line starts without importing JAX. `__init__.pyi`
lists them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
