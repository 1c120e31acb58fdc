"""How far the confidences hold: python -m benchmarks.confidence

One draw of 30 training images a class, DeFungi split by group. Calibration resumes.
"""

import mahavec as mv
from benchmarks.data_sets import run_tables
from mahavec.preprocessing.preprocessor import Preprocessor


def calibration_row(name, evaluation):
    ((method, result),) = evaluation.methods.items()
    constant = result.accuracy * (1 - result.accuracy)
    figures = (result.accuracy, result.calibration_error, result.confidence_brier, constant)
    cells = " | ".join(f"{value:.3f}" for value in figures)
    print(f"| {name} | {method} | {result.confusion.sum()} | {cells} |", flush=True)


def calibration(sets):
    scenes = sets["15 Scenes"]
    tiles = [Preprocessor(max_side=64).some_pixels(path) for path in scenes.images]
    sets = {"15 Scenes at 64 pixels": mv.Dataset(tiles, scenes.labels), **sets}
    print("| set | method | tested | accuracy | calibration error | Brier | constant's Brier |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for method in ("deep", "fast"):
        for name, data in sets.items():
            tested = 500 // len(set(data.labels))
            found = mv.evaluate(data, method, train_per_class=30, test_per_class=tested, repeats=1)
            calibration_row(name, found)
    # One draw of DeFungi holds few groups, so its figures are noisy.
    draws = mv.evaluate(sets["DeFungi"], "fast", train_per_class=30, test_per_class=100, repeats=4)
    calibration_row("DeFungi, 4 draws", draws)
    calibration_row("DeFungi, 5 folds", mv.evaluate(sets["DeFungi"], "fast"))


if __name__ == "__main__":
    run_tables({"calibration": calibration})
