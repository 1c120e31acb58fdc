"""What people call specimens, splits, good parts and mere containers, in folders and tables."""

import re
from collections.abc import Iterable, Mapping
from unicodedata import normalize

TRAIN, VALIDATION, TEST = "train", "val", "test"
SPECIMENS = (
    "specimen|patient|subject|sample|slide|case|donor|animal|mouse|rat|lesion|participant|person"
    "|individual|volunteer|biopsy|isolate|embryo|organoid|wafer|well|probe|proband|患者"
)
_SPLITS = {
    split: rf"(.*[\W_])?({words})([\W_]*(set|data|s?daten|images))?"
    for split, words in {
        TRAIN: "train(ing)?|学習|訓練|训练集?",
        VALIDATION: "val(id(ation)?)?|eval|dev|検証|验证集?",
        TEST: "(public|private)?test(ing)?|hold[ _-]?out|テスト|测试集?",
    }.items()
}
# Elsewhere, `test1` and `test_b` may be experiments, and so specimens.
_BESIDE_TRAINING = {
    split: rf"{pattern}([\W_]?\d+|[\W_][a-z])?" for split, pattern in _SPLITS.items()
}
_BESIDE_TRAINING[TEST] += r"|(.*[\W_])?(pred(ict(ions?)?)?|inference)"
_CONTAINER = re.compile(
    r"(raw|all|orig(inal)?|jpe?g|png|tiff?)?[ _-]?"
    r"(images?|imgs?|pictures|pics|photos|scans|files|data(set)?|originals|exports?|dicom|dcim)?",
    re.I,
)
_NUMBERED_SPECIMEN = re.compile(rf"(?<![a-z])({SPECIMENS})[ _-]?[a-z]?\d+", re.I)
_GOOD = re.compile(
    r"good|ok(ay)?|normal|pass(ed)?|healthy|intact|nominal|conforming"
    r"|(defect[ _-]?)?free|(no|non|not)[ _-]?defect(s|ive)?|flawless",
    re.I,
)
_DEFECT = re.compile(
    r"(?<![a-z])(ng|nok|bad|defect(s|ive)?|anomal(y|ies|ous)|abnormal|fail(ed)?|reject(s|ed)?"
    r"|faulty|damaged|broken|scrap)(?![a-z])",
    re.I,
)
_NO_CLASS = re.compile(r"_*(un(label+ed|sorted|classified)|to[ _-]?(do|label|sort)|inbox)", re.I)


def split_named(name: str, patterns: Mapping[str, str] = _SPLITS) -> str:
    """`TRAIN`, `VALIDATION` or `TEST`; or empty text for any other name."""
    return next((split for split, each in patterns.items() if re.fullmatch(each, name, re.I)), "")


def splits_among(names: Iterable[str]) -> dict[str, str]:
    """The same for each name, in the light of the others."""
    names = set(names)
    patterns = _BESIDE_TRAINING if TRAIN in map(split_named, names) else _SPLITS
    return {name: split_named(name, patterns) for name in names}


def is_container(folder: str) -> bool:
    """A folder such as `images` or `train` says nothing of the class or of the specimen."""
    return bool(_CONTAINER.fullmatch(folder) or split_named(folder))


def specimen_in(name: str) -> re.Match[str] | None:
    """Finds `mouse3` or `Patient_07`."""
    return _NUMBERED_SPECIMEN.search(name)


def means_good(name: str) -> bool:
    return bool(_GOOD.fullmatch(name))


def mentions_defect(name: str) -> bool:
    return bool(_DEFECT.search(_GOOD.sub("", name) if "defect" in name.lower() else name))


def non_classes(labels: Iterable[str]) -> set[str]:
    """Names such as `Unlabeled`. Beside `labeled` or `sorted`, they are a control's class."""
    names = set(labels)
    opposites = {f"un{name}".casefold() for name in names}
    return {n for n in names if _NO_CLASS.fullmatch(n) and n.casefold() not in opposites}


def heading_key(heading: str) -> str:
    """In a heading, case, spaces and punctuation do not count."""
    return re.sub(r"[\s_#:*-]", "", normalize("NFKC", heading).casefold()).rstrip(".")


def spelling_key(name: str) -> str:
    """It is the same for names that differ only by case, spaces or zeros."""
    key = "".join(normalize("NFKC", name).casefold().split())
    return number[1] if (number := re.fullmatch(r"0*(\d+)(\.0+)?", key)) else key
