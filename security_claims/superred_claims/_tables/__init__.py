"""From a user's file to a DataFrame, for every claim."""

import lazy_loader

# Lazily, since a command looks at an archive's size before it loads pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"reader": ["read_table"]})
