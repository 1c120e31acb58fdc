"""The works that a methods paragraph may cite."""

from collections.abc import Callable
from typing import NamedTuple


class Reference(NamedTuple):
    authors: str  # As a citation in the text names them.
    year: int
    title: str
    place: str

    @property
    def citation(self) -> str:
        return f"{self.authors}, {self.year}"

    def __str__(self) -> str:
        return f"{self.authors} ({self.year}). {self.title}. {self.place}."


_CVPR = "IEEE Conference on Computer Vision and Pattern Recognition"
_ECCV = "European Conference on Computer Vision"

MAHALANOBIS = Reference(
    "Matsuzawa et al.",
    2015,
    "Mahalanobis Encodings for Visual Categorization",
    "IPSJ Transactions on Computer Vision and Applications 7, 69–73",
)
FUNGI = Reference(
    "Zieliński et al.",
    2020,
    "Deep learning approach to describe and classify fungi microscopic images",
    "PLoS ONE 15(6), e0234806",
)
DINOV2 = Reference(
    "Oquab et al.",
    2023,
    "DINOv2: Learning Robust Visual Features without Supervision",
    "arXiv:2304.07193",
)
LORA = Reference(
    "Hu et al.", 2021, "LoRA: Low-Rank Adaptation of Large Language Models", "arXiv:2106.09685"
)
REGISTERS = Reference(
    "Darcet et al.", 2023, "Vision Transformers Need Registers", "arXiv:2309.16588"
)
SIFT = Reference(
    "Lowe",
    2004,
    "Distinctive Image Features from Scale-Invariant Keypoints",
    "International Journal of Computer Vision 60(2), 91–110",
)
BAG_OF_WORDS = Reference(
    "Csurka et al.",
    2004,
    "Visual Categorization with Bags of Keypoints",
    "ECCV Workshop on Statistical Learning in Computer Vision",
)
FISHER = Reference(
    "Perronnin et al.",
    2010,
    "Improving the Fisher Kernel for Large-Scale Image Classification",
    _ECCV,
)
VLAD = Reference(
    "Jégou et al.", 2010, "Aggregating local descriptors into a compact image representation", _CVPR
)
LLC = Reference(
    "Wang et al.", 2010, "Locality-constrained Linear Coding for Image Classification", _CVPR
)
SUPER_VECTOR = Reference(
    "Zhou et al.",
    2010,
    "Image Classification using Super-Vector Coding of Local Image Descriptors",
    _ECCV,
)
COVARIANCE = Reference(
    "Carreira et al.", 2012, "Semantic Segmentation with Second-Order Pooling", _ECCV
)
SVM = Reference(
    "Cortes and Vapnik", 1995, "Support-Vector Networks", "Machine Learning 20, 273–297"
)
TEMPERATURE = Reference(
    "Guo et al.",
    2017,
    "On Calibration of Modern Neural Networks",
    "International Conference on Machine Learning",
)
INTERVAL = Reference(
    "Clopper and Pearson",
    1934,
    "The use of confidence or fiducial limits illustrated in the case of the binomial",
    "Biometrika 26(4), 404–413",
)
GROUPED_INTERVAL = Reference(
    "Korn and Graubard",
    1998,
    "Confidence intervals for proportions with small expected number of positive counts estimated "
    "from survey data",
    "Survey Methodology 24(2), 193–201",
)
CORRECTED_TEST = Reference(
    "Nadeau and Bengio",
    2003,
    "Inference for the Generalization Error",
    "Machine Learning 52, 239–281",
)
SCIKIT_LEARN = Reference(
    "Pedregosa et al.",
    2011,
    "Scikit-learn: Machine Learning in Python",
    "Journal of Machine Learning Research 12, 2825–2830",
)

Cite = Callable[[Reference], str]  # It notes the work, and gives what stands in the text.
