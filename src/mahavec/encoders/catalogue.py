"""The built-in encoders. Model files, `encoding` and reports know them from here."""

from typing import NamedTuple

from mahavec import references
from mahavec.encoders.bag_of_words import BagOfWords
from mahavec.encoders.covariance import CovariancePooling
from mahavec.encoders.encoder import Encoder
from mahavec.encoders.fisher import FisherVector
from mahavec.encoders.llc import LLC
from mahavec.encoders.super_vector import SuperVector
from mahavec.encoders.vlad import VLAD


class Encoding(NamedTuple):
    encoder: Encoder
    in_words: str
    reference: references.Reference


_HISTOGRAM = ("a histogram of visual words", references.BAG_OF_WORDS)
ENCODINGS = {
    "bow": Encoding(BagOfWords(), *_HISTOGRAM),
    "soft": Encoding(BagOfWords(n_neighbors=5), *_HISTOGRAM),
    "llc": Encoding(LLC(), "locality-constrained linear coding", references.LLC),
    "vlad": Encoding(VLAD(), "a VLAD vector", references.VLAD),
    "super": Encoding(SuperVector(), "a super-vector", references.SUPER_VECTOR),
    "fisher": Encoding(FisherVector(), "a Fisher vector", references.FISHER),
    "covariance": Encoding(CovariancePooling(), "covariance pooling", references.COVARIANCE),
}
BY_CLASS = {type(each.encoder): each for each in ENCODINGS.values()}
