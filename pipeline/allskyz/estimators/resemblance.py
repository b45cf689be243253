"""Weights that make a spectroscopic sample resemble the targets, after Lima et al. 2008."""

import numpy as np

from allskyz.photometry.colours import Colours
from allskyz.photometry.measurements import Photometry, TrainingSet

_NEIGHBOURS = 10
_OWN_SHARE = 0.15  # of the mean weight, which every object keeps, so that no kind is forgotten
_LARGEST = 20  # times the mean


def weights_like(targets: Photometry, training: TrainingSet) -> np.ndarray:
    """Each target votes for the training objects nearest to it. The objects are in a random order."""
    from scipy.spatial import KDTree

    colours = Colours.of(training.photometry)
    own, theirs = (colours.whitened(colours.filtered(part)).T for part in (training.photometry, targets))
    tree, places = KDTree(own, leafsize=32), np.arange(1, _NEIGHBOURS + 1)
    votes = np.bincount(tree.query(theirs, places, eps=0.5)[1].ravel(), minlength=len(own))
    # Some objects are many others' neighbours by chance, so take out what the sample itself would vote.
    hubs = np.bincount(tree.query(own, places, eps=0.5)[1].ravel(), minlength=len(own)) / _NEIGHBOURS
    ratio = votes / votes.mean() / np.maximum(hubs, 0.5)
    return training.weight * np.minimum(_OWN_SHARE + ratio / ratio.mean(), _LARGEST)
