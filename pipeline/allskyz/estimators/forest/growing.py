"""Growing trees with scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from allskyz.estimators.forest.nodes import max_leaves, pack_tree
from allskyz.estimators.settings import TrainSettings
from allskyz.files import whole
from allskyz.keyed import generator, label_key, uniform
from allskyz.stored import fetch

_MAX_FEATURES_PER_TREE = 256  # bounds a worker's memory however many bands there are
_MAX_RANDOM_CANDIDATES = 64
# Angular frequencies and amplitudes of the waves in log(1 + z) that splits are judged on.
_WAVES = ((5.0, 0.6), (11.0, 0.4), (23.0, 0.3))
DRAWS_PER_OBJECT = 1.6  # of the bootstrap: a tree sees 80% of the objects, and the rest are out of bag


@dataclass(frozen=True)
class Nursery:
    """All that a tree is grown from."""

    rows: np.ndarray  # from `feature_rows`
    pairs: np.ndarray
    z_spec: np.ndarray
    rate: np.ndarray  # how often the bootstrap draws each object, on average
    keys: np.ndarray


def in_bag(keys: np.ndarray, rate: np.ndarray, seed: int, tree: int) -> np.ndarray:
    """Which objects a tree trains on: those that a weighted bootstrap would draw at least once."""
    return uniform(keys, label_key(seed, "bag", tree)) < -np.expm1(-rate)


def fit_tree(nursery: Nursery, settings: TrainSettings, tree: int) -> tuple[Any, np.ndarray]:
    """The scikit-learn regressor, whose first output is log(1 + z), and the row pairs that are its features."""
    from sklearn.tree import DecisionTreeRegressor  # takes a second, which prediction should not pay

    rng = generator(settings.seed, "tree", tree)
    pairs = rng.permutation(nursery.pairs)[:_MAX_FEATURES_PER_TREE]
    bag = np.flatnonzero(in_bag(nursery.keys, nursery.rate, settings.seed, tree))
    rows, rate = np.take(nursery.rows, bag, axis=1), nursery.rate[bag]
    features = np.empty((len(bag), len(pairs)), np.float32, order="F")
    for column, (first, second) in zip(features.T, pairs, strict=True):
        np.subtract(rows[first], rows[second], out=column)
    leaf_limit = max_leaves(len(rows))
    regressor = DecisionTreeRegressor(
        splitter=settings.splits,
        max_features=min(len(pairs), _MAX_RANDOM_CANDIDATES) if settings.splits == "random" else 1 / 3,
        min_samples_leaf=settings.min_leaf,
        max_leaf_nodes=leaf_limit if len(bag) > leaf_limit else None,
        random_state=int(rng.integers(2**32)),
    )
    targets = _targets(nursery.z_spec[bag], () if settings.variant else _WAVES)
    regressor.fit(features, targets, sample_weight=rate / -np.expm1(-rate))
    return regressor, pairs


def _targets(z_spec: np.ndarray, shapes: Sequence[tuple[float, float]]) -> np.ndarray:
    """Waves let a split be rewarded for telling two distributions apart even where their means agree."""
    log_z = np.log1p(z_spec)
    waves = [amplitude * wave(frequency * log_z) for frequency, amplitude in shapes for wave in (np.sin, np.cos)]
    return np.stack([log_z, *waves], axis=1)


def grow_batch(workspace: Path, settings: TrainSettings, trees: range) -> tuple[Path, list[int]]:
    """Grow some trees from the nursery in `workspace`. Gives the file of their nodes, and each one's size."""
    nursery = fetch(workspace, "nursery", Nursery)
    path, sizes = workspace / f"trees-{trees.start}.bin", []
    with whole(path) as place, place.open("wb") as file:
        for tree in trees:
            regressor, pairs = fit_tree(nursery, settings, tree)
            votes = np.expm1(regressor.tree_.value[:, 0, 0].copy())
            nodes = pack_tree(regressor.tree_, votes, pairs, len(nursery.rows))
            file.write(nodes.data)
            sizes.append(len(nodes))
    return path, sizes
