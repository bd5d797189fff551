"""Let scikit-learn 1.10 unpickle the trees of earlier releases, which it otherwise refuses.

It gave trees categorical splits: one more argument, two more fields in each node, and attributes on
each estimator. An older tree is one that has none of those splits.
"""

from functools import cache
from typing import Any

import numpy as np

_NUMERIC, _LEAF = 0, -1  # kinds of split
_WITHOUT_CATEGORIES = ("categorical_features", "is_categorical_", "_preprocessor")


def for_any_release(found: Any) -> Any:
    """Return what an unpickler should use in place of a class that it has found."""
    module = getattr(found, "__module__", None) or ""
    if not isinstance(found, type) or not module.startswith(("sklearn.", "imblearn.")):
        return found
    from sklearn.ensemble._forest import BaseForest
    from sklearn.tree import BaseDecisionTree
    from sklearn.tree._tree import NODE_DTYPE, Tree

    if "split_kind" not in NODE_DTYPE.names:  # the installed release is an earlier one too
        return found
    if found is Tree:
        return _tree
    return _estimator(found) if issubclass(found, BaseDecisionTree | BaseForest) else found


def _tree(n_features: int, *arguments: Any) -> Any:
    from sklearn.tree._tree import Tree

    if len(arguments) == 3:
        return Tree(n_features, *arguments)
    return _old_tree()(n_features, *arguments, np.full(n_features, -1))


@cache
def _old_tree() -> Any:
    """Pickled again, it is a plain `Tree`."""
    from sklearn.tree._tree import NODE_DTYPE, Tree

    class OldTree(Tree):  # type: ignore[misc]
        def __setstate__(self, state: dict[str, Any]) -> None:
            old = state["nodes"]
            nodes = np.zeros(len(old), NODE_DTYPE)
            for name in old.dtype.names:
                nodes[name] = old[name]
            nodes["split_kind"] = np.where(old["left_child"] < 0, _LEAF, _NUMERIC)
            super().__setstate__(state | {"nodes": nodes})

    return OldTree


@cache
def _estimator(real: Any) -> type:
    def restore(self: Any, state: dict[str, Any]) -> None:
        self.__class__ = real
        self.__setstate__(dict.fromkeys(_WITHOUT_CATEGORIES) | state)

    return type(real.__name__, (real,), {"__setstate__": restore})
