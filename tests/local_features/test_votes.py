import numpy as np
import pytest
from PIL import Image

from metric_learning.errors import InputError
from metric_learning.index.local.votes import LocalVotes, train_codebook
from metric_learning.inference.local_features import describe_locally
from tests.local_features.pictures import photo_of, scan

IMAGES = range(8)
BLANK = describe_locally(Image.new("L", (1, 1)))


@pytest.fixture(scope="module")
def codebook():
    return train_codebook(map(scan, IMAGES))


def gallery(codebook, seeds):
    votes = LocalVotes(codebook)
    votes.add([100 + seed for seed in seeds], [votes.encode(scan(seed)) for seed in seeds])
    return votes


def only(*ids):
    return np.isin(np.arange(max(ids) + 1), ids)


def tally(shortlist):
    return dict(zip(shortlist.ids.tolist(), shortlist.votes.round(4), strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_a_photo_shortlists_its_scan_first(codebook, seed):
    shortlist = gallery(codebook, IMAGES).vote(photo_of(seed), 3)
    assert len(shortlist.ids) == 3
    assert shortlist.ids[0] == 100 + seed
    assert shortlist.votes[0] > 2 * shortlist.votes[1]


@pytest.mark.parametrize("sample", [[], [0, 1]])
def test_two_images_are_a_gallery(sample):
    votes = gallery(train_codebook([BLANK, *map(scan, sample)]), [0, 1])
    assert [votes.vote(photo_of(seed), 5).ids[0] for seed in (0, 1)] == [100, 101]


def test_images_that_are_not_searched_might_as_well_be_absent(codebook):
    votes, query = gallery(codebook, IMAGES), photo_of(0)
    expected = tally(gallery(codebook, [1, 2, 5]).vote(query, 9))
    assert tally(votes.vote(query, 9, only(101, 102, 105, 7))) == expected
    assert tally(votes.vote(query, 9, excluded=[100, 103, 104, 106, 107])) == expected
    assert tally(votes.vote(query, 9, only(100, 101, 102, 105), [100])) == expected
    assert not len(votes.vote(query, 9, only(0)).ids)


def test_any_changes_end_as_a_fresh_load_would(codebook):
    random, votes, held = np.random.default_rng(0), LocalVotes(codebook), {}
    codes = [votes.encode(scan(seed)) for seed in IMAGES]
    for step in range(60):
        image = int(random.choice(IMAGES))
        if random.random() < 0.6:
            votes.add([image], [codes[image]])
            held[image] = codes[image]
        else:
            votes.remove([image])
            held.pop(image, None)
        assert len(votes) == len(held)
        assert votes._index.ntotal <= 300 * 1.25 * len(held)
        if step % 10 == 9:
            fresh = LocalVotes(codebook)
            fresh.add(list(held), list(held.values()))
            assert tally(votes.vote(photo_of(0), 9)) == tally(fresh.vote(photo_of(0), 9))


def test_without_keypoints_there_are_no_votes(codebook):
    votes = LocalVotes(codebook)
    assert not len(votes.vote(scan(0), 5).ids)
    votes.add([1], [votes.encode(BLANK)])
    assert not len(votes.vote(scan(0), 5).ids)
    assert not len(gallery(codebook, [0]).vote(BLANK, 5).ids)


def test_damaged_bytes_are_refused(codebook):
    with pytest.raises(InputError, match="index rebuild"):
        LocalVotes(codebook[:-4])
    votes = gallery(codebook, [0])
    with pytest.raises(InputError, match="index rebuild"):
        votes.add([100], [b"short"])
    assert votes.vote(photo_of(0), 5).ids.tolist() == [100]
