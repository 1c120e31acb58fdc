"""The sample is random, stays out of the model, and gives an accuracy without bias."""

from pathlib import Path

import numpy as np
import pytest

from mahavec.evaluation.statistics import accuracy_interval
from mahavec.labelling.labels import Labels
from mahavec.labelling.listing import Listing
from mahavec.labelling.state import FeatureIndex, LabellingState
from mahavec.web import views


def state(n, groups=None, duplicates=None, vectors=None, prefix=""):
    names = [f"{prefix}{number}.png" for number in range(n)]
    listing = Listing(Path(), names, dict(zip(names, groups, strict=True)) if groups else {})
    vectors = np.random.default_rng(0).normal(size=(n, 8)) if vectors is None else vectors
    duplicates = np.arange(n) if duplicates is None else duplicates
    features = FeatureIndex(
        "", {name: n for n, name in enumerate(names)}, vectors.astype("f"), duplicates
    )
    return LabellingState(listing, Labels(), features, 0)


def labelled(now, rows, how, truth=None):
    made = {now.listing.names[n]: (str(n % 2 if truth is None else truth[n]), how) for n in rows}
    return LabellingState(now.listing, now.labels.with_labels(made), now.features, 0)


@pytest.mark.parametrize(("n", "size"), [(15, 0), (16, 8), (300, 60), (5000, 200)])
def test_a_fifth_is_set_aside(n, size):
    sample = state(n).sample
    assert (len(sample.order), sample.lack is None) == (size, size > 0)


@pytest.mark.parametrize("size", [1, 30])
def test_the_least_sample_can_show_that_a_model_is_better_than_a_coin(size):
    groups = [f"patient {n // size}" for n in range(16 * size)]
    drawn = np.array(groups)[state(len(groups), groups).sample.drawn]
    assert accuracy_interval(np.ones(len(drawn), bool), drawn, len(drawn))[0] > 0.5


def test_no_screen_suggests_anything_for_the_sample_its_groups_or_their_copies():
    groups = [f"patient {n // 5}" for n in range(200)]
    drawn = state(200, groups).sample.drawn
    assert drawn.reshape(-1, 5).mean(axis=1).tolist().count(1) == 8
    inside, outside, duplicates = drawn.argmax(), drawn.argmin(), np.arange(200)
    duplicates[outside] = inside
    now = labelled(state(200, groups, duplicates), range(0, 200, 3), "given")
    hidden = {*np.flatnonzero(drawn), *range(outside, outside + 5)}
    assert set(np.flatnonzero(now.sample.withheld)) == hidden
    assert hidden.isdisjoint(now.train_indices)
    choice = views.ImageSelection(like=now.listing.keys[now.scorable[0]])
    for name in ("teach", "review", "doubts", "similar"):
        cards = [c for each in views.VIEWS[name](now, choice)["sections"] for c in each["cards"]]
        assert cards
        assert hidden.isdisjoint(now.listing.rows[card["id"]] for card in cards)
    cards = views.VIEWS["sample"](now, choice)["sections"][0]["cards"]
    assert not any("suggested" in card for card in cards)


def test_labels_count_only_up_to_the_first_image_that_was_passed_over():
    order = (now := state(100)).sample.order
    now = labelled(now, order[[0, 1, 3, 4]], "sample")
    assert now.sample.counted.tolist() == order[:2].tolist()
    skipped = now.labels.with_skipped([now.listing.names[order[2]]])
    sample = LabellingState(now.listing, skipped, now.features, 0).sample
    assert (sample.counted.tolist(), sample.n_skipped) == (order[[0, 1, 3, 4]].tolist(), 1)


def test_new_images_join_the_sample_and_no_guided_label_ever_counts():
    first = state(100)
    now = labelled(first, first.sample.order, "sample")
    labels = labelled(now, np.flatnonzero(~first.sample.drawn), "accepted").labels
    for n in range(101, 400, 7):
        grown = state(n)
        sample = LabellingState(grown.listing, labels, grown.features, 0).sample
        assert np.array_equal(sample.drawn[:100], first.sample.drawn)
    assert 0.15 < sample.drawn[100:].mean() < 0.25


def test_the_samples_accuracy_is_that_of_new_images_and_the_offered_images_is_not():
    rng, of_the_sample, of_the_offered = np.random.default_rng(0), [], []
    for run in range(40):
        truth = rng.integers(2, size=1400)
        vectors = rng.normal(size=(1400, 8)) + np.outer(2 * truth - 1, np.eye(8)[0])
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        now = state(400, vectors=vectors[:400], prefix=f"{run} ")
        for _ in range(4):
            now = labelled(now, now.to_label(12), "offered", truth)
        signs = 2 * truth - 1
        right = np.sign(vectors @ (signs[now.train_indices] @ vectors[now.train_indices])) == signs
        of_the_sample.append(right[now.sample.order].mean() - right[400:].mean())
        of_the_offered.append(right[now.to_label(40)].mean() - right[400:].mean())
    assert abs(np.mean(of_the_sample)) < 0.02
    assert np.mean(of_the_offered) < -0.1


def test_a_wrong_label_is_doubted_until_it_is_confirmed():
    truth = np.arange(100) % 2
    vectors = np.eye(8)[truth] + np.random.default_rng(0).normal(0, 0.1, (100, 8))
    now = labelled(state(100, vectors=vectors), range(100), "given")
    wrong = now.scorable[5]
    now = labelled(now, [wrong], "given", 1 - truth)
    assert now.scorable[now.doubtful].tolist() == [wrong]
    assert not len(labelled(now, [wrong], "confirmed", 1 - truth).doubtful)
