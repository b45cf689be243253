import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from allskyz import AllskyzError
from allskyz.estimators.base import Workshop
from allskyz.estimators.forest import nodes
from allskyz.estimators.forest.estimator import Forest
from allskyz.estimators.forest.growing import Nursery
from allskyz.estimators.settings import TrainSettings
from allskyz.photometry.measurements import Photometry, TrainingSet
from allskyz.pz.metrics import score
from allskyz.pz.summaries import peaks
from allskyz.stored import fetch
from exactness import scikit_learn_votes, with_gaps
from support import photometry_of, training_set


def with_extra(training, values):
    photometry = replace(training.photometry, extra_names=("feature_xray_flux",), extras=np.float32([values]))
    return replace(training, photometry=photometry)


@pytest.mark.parametrize("splits", ["random", "best"])
@pytest.mark.parametrize("softening", ["band", "source"])
@pytest.mark.parametrize("trained_with_gaps", [False, True])
def test_each_vote_equals_scikit_learns(training_table, tmp_path, splits, softening, trained_with_gaps):
    training = with_gaps(800, 1) if trained_with_gaps else training_set(training_table)[:800]
    training = with_extra(training, training.z_spec.round(1))
    settings = TrainSettings(trees=4, perturb=False, splits=splits, softening=softening, min_leaf=1)
    forest, _ = Forest.fit(training, settings, Workshop(tmp_path))
    fresh = with_gaps(1500, 2)
    fresh = with_extra(fresh, np.where(fresh.z_spec > 2, np.nan, fresh.z_spec))
    for photometry in (training.photometry, fresh.photometry):
        assert (forest.votes(photometry) == scikit_learn_votes(forest, tmp_path, photometry)).all()


@pytest.mark.parametrize("missing_like", [0.0, 1.0])
def test_thresholds_between_adjacent_floats_split_as_in_scikit_learn(missing_like):
    values = (np.float32(3).view(np.uint32) + np.arange(4, dtype=np.uint32)).view(np.float32)
    for cut in (1, 2, 3):
        features, labels = (
            np.append(values, np.float32("nan"))[:, None],
            np.append(np.arange(4) >= cut, missing_like) + 1,
        )
        tree = DecisionTreeRegressor(max_depth=1).fit(features, labels)
        root, *leaves = nodes.pack_tree(tree.tree_, tree.tree_.value[:, 0, 0], np.array([[0, 1]]), 2)
        difference = -features[:, 0] if root["word"] & 1 else features[:, 0]
        votes = [leaves[int(passed)]["threshold"] for passed in difference > root["threshold"]]
        assert votes == np.float32(tree.predict(features)).tolist()


def test_each_tree_sees_its_own_draw_keyed_on_the_id(training_table, targets, tmp_path):
    forest, _ = Forest.fit(training_set(training_table), TrainSettings(trees=1), Workshop(tmp_path))
    size = len(forest.nodes)
    clones = replace(
        forest, settings=TrainSettings(trees=50), nodes=np.tile(forest.nodes, 50), starts=size * np.arange(51)
    )
    photometry = photometry_of(targets)
    votes = clones.votes(photometry)
    assert (votes.std(axis=1) > 0.001).mean() > 0.9
    assert (clones.votes(replace(photometry, keys=photometry.keys[::-1])) != votes).mean() > 0.3
    exact = clones.votes(replace(photometry, flux_err=0 * photometry.flux_err))
    assert (exact == exact[:, :1]).all()


def test_learns_from_an_extra_feature_of_tiny_values(training_table, tmp_path):
    training = training_set(training_table)
    nmads = []
    for sample in (with_extra(training, 1e-14 * training.z_spec), training):
        forest, held_out = Forest.fit(sample, TrainSettings(trees=30), Workshop(tmp_path))
        nmads.append(score(peaks(held_out(sample), forest.grid), sample.z_spec).nmad)
    assert nmads[0] < 0.5 * nmads[1]


def test_weights_decide_between_objects_that_look_alike(training_table, targets, tmp_path):
    photometry, heavy = photometry_of(training_table), np.arange(len(training_table)) % 2 == 0
    training = TrainingSet(photometry, np.where(heavy, 3.0, 1.0), np.where(heavy, 30.0, 1.0))
    forest, _ = Forest.fit(training, TrainSettings(trees=20), Workshop(tmp_path))
    assert (forest.votes(photometry_of(targets)) > 2).mean() > 0.85


def test_takes_under_a_fifth_of_scikit_learns_pickle(training_table, tmp_path):
    training = training_set(training_table)
    forest, _ = Forest.fit(training, TrainSettings(trees=1, min_leaf=1), Workshop(tmp_path))
    tree = DecisionTreeRegressor().fit(fetch(tmp_path, "nursery", Nursery).rows.T, training.z_spec)
    assert forest.nodes.nbytes / len(forest.nodes) < len(pickle.dumps(tree)) / tree.tree_.node_count / 5


@pytest.mark.parametrize(("bands", "rows"), [(255, 300), (256, 30)])
def test_the_most_bands_work_and_one_more_is_refused(tmp_path, bands, rows):
    rng = np.random.default_rng(0)
    flux = np.float32(rng.lognormal(size=(bands, rows)))
    names = tuple(f"narrow_{band}" for band in range(bands))
    photometry = Photometry(
        names, flux, flux / 9, (), flux[:0], np.arange(rows, dtype=np.uint64), flux[:2] * np.nan
    )
    arguments = (
        TrainingSet(photometry, rng.random(rows), np.ones(rows)),
        TrainSettings(trees=3, perturb=False),
        Workshop(tmp_path),
    )
    if bands > 255:
        with pytest.raises(AllskyzError, match="at most 255"):
            Forest.fit(*arguments)
    else:
        forest, _ = Forest.fit(*arguments)
        assert (forest.votes(photometry) == scikit_learn_votes(forest, tmp_path, photometry)).all()


@pytest.mark.parametrize("variant", ["rf-jhu", "rf-na"])
def test_the_papers_variants_give_every_source_a_redshift_despite_gaps(training_table, tmp_path, variant):
    training, fresh = training_set(training_table), with_gaps(500, 2)
    training.photometry.flux[0, 100:] = training.photometry.flux[1, :50] = np.nan
    forest, _ = Forest.fit(training, TrainSettings(variant=variant, trees=20), Workshop(tmp_path))
    nursery = fetch(tmp_path, "nursery", Nursery)
    assert np.isfinite(nursery.rows).all() and (nursery.pairs[:, 1] == len(forest.bands)).all()
    assert (len(forest.bands), (nursery.rate > 0).sum()) == ((24, 1950) if variant == "rf-na" else (25, 2000))
    assert score(peaks(forest.pz(fresh.photometry), forest.grid), fresh.z_spec).nmad < 0.13
