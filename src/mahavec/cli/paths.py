"""The files that a command reads and writes."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mahavec.cli.options import TILES, Group, reading
from mahavec.cli.terminal import tell
from mahavec.runtime.files import check_writable

if TYPE_CHECKING:
    from mahavec.datasets.dataset import Dataset
    from mahavec.datasets.inventory import Inventory
    from mahavec.datasets.loading import DataOptions
    from mahavec.preprocessing.preprocessor import Preprocessor

# What a command can write, and the endings that suit it.
_SUFFIXES = {
    "a model file": (".safetensors",),
    "CSV": (".csv", ".txt"),
    "HTML": (".html", ".htm"),
    "JSON": (".json", ".txt"),
    "a NumPy array": (".npy",),
    "an ONNX file": (".onnx",),
    "PNG": (".png",),
}
# Other programs would take a file with one of these endings for something else.
_OF_OTHER_FORMATS = (
    ".avif .bmp .doc .docx .emf .eps .gif .gz .h5 .hdf5 .jpeg .jpg .joblib .keras .mat .md .npz"
    " .ods .parquet .pdf .pickle .pkl .ps .pt .pth .svg .tif .tiff .tsv .webp .xls .xlsx"
    " .xml .yaml .yml .zip"
)
_KNOWN = {*_OF_OTHER_FORMATS.split(), *(each for own in _SUFFIXES.values() for each in own)}


def data_options(table: Group, *others: Any, **named: Any) -> "DataOptions":
    from mahavec.datasets.loading import DataOptions
    from mahavec.datasets.table_cells import TableOptions

    return DataOptions(TableOptions(**table), *others, **named)


def load_data(
    sources: list[Path], options: "DataOptions", splits: Sequence[str], as_classes: bool = True
) -> "Dataset":
    from mahavec.datasets.loading import labelled_inventory, read_together, with_groups

    def read(source: Path) -> "Dataset":
        if source.suffix.lower() == ".safetensors":
            raise ValueError(
                f"{source} is a model, and labelled images belong in its place. To test a model, "
                "run 'mahavec score MODEL DATA'."
            )
        return with_groups(labelled_inventory(source, options, splits, as_classes), options)

    return read_together(sources, read)


def tell_notes(notes: Iterable[str]) -> None:
    for note in notes:
        tell("note", note)


def with_tiles_for(data: "Dataset", settings: Group) -> Group:
    """Annotated regions can only be read in tiles."""
    from mahavec.io.regions import Region
    from mahavec.preprocessing.tiling import USUAL_TILE

    if settings["tile"] is not None or not isinstance(data.images[0], Region):
        return settings
    tell(
        "note", f"The regions are cut into tiles of {USUAL_TILE} pixels. --tile sets another size."
    )
    return settings | {"tile": USUAL_TILE}


def load_model(
    path: Path,
    loading: Group,
    false_alarms: float | None = None,
    for_vectors: bool = False,
    for_pixels: bool = False,
) -> Any:
    from mahavec import ImageEncoder, PixelClassifier, load
    from mahavec.datasets.folders import is_image
    from mahavec.embedding.estimator import VectorEstimator, fit_of, takes_any_tile

    if is_image(path):
        raise ValueError(f"{path} is an image. The model comes first, and the images after it.")
    if path.suffix.lower() == ".onnx":
        raise ValueError(
            f"{path} is exported for other programs. Give the model that it came from."
        )
    model = load(path, backbone=loading["backbone"])
    if isinstance(model, ImageEncoder) and not for_vectors:
        raise ValueError(
            f"{path} is an ImageEncoder, which knows no classes. Give it to 'mahavec encode', or "
            "make a classifier with 'mahavec train'."
        )
    if isinstance(model, PixelClassifier) and not for_pixels:
        raise ValueError(f"{path} gives each pixel a class. Give it to 'mahavec map'.")
    if isinstance(model, PixelClassifier) and false_alarms is not None:
        raise ValueError("A pixel classifier marks nothing as unusual. Leave out --false-alarms.")
    if for_vectors and not isinstance(model, VectorEstimator):
        raise ValueError(
            f"{path} is {fit_of(model).state.head.kind}, which makes no vectors. Give it to "
            "'mahavec predict', or encode with a classifier."
        )
    if false_alarms is not None:
        model.set_params(false_alarms=false_alarms)
    model.set_params(device=loading["device"], max_memory=loading.get("max_memory"))
    tiles = {name: loading[name] for name in TILES if loading.get(name) is not None}
    if tiles.get("tile", model.tile) != model.tile and not takes_any_tile(fit_of(model).state):
        raise ValueError(
            f"{path} was trained on tiles of {fit_of(model).state.preprocessor.tile} pixels, and "
            "knows no others. Leave out --tile. For a finer map, raise --overlap."
        )
    return model.set_params(**tiles, n_jobs=loading["jobs"], **reading(loading))


def images_for(
    model: Any, sources: list[Path], table: Group, group_pattern: str | None = None
) -> "Inventory":
    """The images, less those files that are the others' masks."""
    from mahavec.datasets.loading import find_images
    from mahavec.embedding.estimator import state_of
    from mahavec.preprocessing.masks import masks_among

    found = find_images(sources, data_options(table, group_pattern).for_a_table)
    tell_notes(found.omissions)
    if "objects" in table:
        state_of(model).preprocessor.check_can_read(found.images)
    return found.only(~masks_among(found.images, model.mask))


def files_read(preprocessor: "Preprocessor", images: Iterable[Path]) -> list[Path]:
    """The images, and their masks."""
    return [file for image in images for file in preprocessor.files_of(image)]


def check_outputs(outputs: Mapping[str, Path | None], inputs: list[Path]) -> None:
    """`outputs` says what each file will hold."""
    wanted = {content: output for content, output in outputs.items() if output}
    if len({output.resolve() for output in wanted.values()}) < len(wanted):
        name = next(iter(wanted.values()))
        raise ValueError(f"Two outputs are both called {name}. Give each a name of its own.")
    for content, output in wanted.items():
        check_writable(output, inputs)
        suiting = _SUFFIXES.get(content)
        if suiting and output.suffix.lower() in _KNOWN.difference(suiting):
            better = output.with_suffix(suiting[0]).name
            tell("warning", f"{output} will hold {content}, whatever its name. Call it {better}.")
