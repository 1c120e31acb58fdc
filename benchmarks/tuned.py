"""The method tuned: python -m benchmarks.tuned [TABLE ...]

30 training images a class, and groups are never split. The recipe was chosen on the test images of
one half of the groups, so the gain is also given for the other. An interrupted run resumes. The
table `script` needs the library peft.
"""

import sys
import time
import warnings

import numpy as np
from PIL import Image
from sklearn.metrics import balanced_accuracy_score

import mahavec as mv
from benchmarks.data_sets import in_half, seven_sets
from benchmarks.deep import DINO, balanced
from tests.shared_data import DATA

CELLS = {"red-cells": 2, "mitoses": 4}  # The draws of each.


def compared(data, repeats, test_per_class=None):
    protocol = {"train_per_class": 30, "test_per_class": test_per_class, "repeats": repeats}
    return mv.evaluate(data, ["deep", "tuned"], **protocol)


def table(sets):
    """`sets` has each one's data, draws and test images a class."""
    print("| | draws | `deep` | `tuned` | gain | in the unseen half | kept the tuning | seconds |")
    print(f"|---|{'--:|' * 7}")
    for name, (data, *protocol) in sets.items():
        found = compared(data, *protocol)
        deep, tuned, unseen_deep, unseen_tuned = (
            balanced(found, method, data, chosen)
            for chosen in (np.ones(len(data), bool), in_half(data, 1))
            for method in found.methods
        )
        result = found.methods["tuned"]
        print(
            f"| {name} | {len(found.splits)} | {deep:.1f} | {tuned:.1f} | {tuned - deep:+.1f} | "
            f"{unseen_tuned - unseen_deep:+.1f} | {result.choices.count('tuned')} | "
            f"{result.train_seconds:.0f} |",
            flush=True,
        )


def cells():
    table({name: (mv.load_images(DATA / name / "labels.csv"), n) for name, n in CELLS.items()})


def others():
    table({name: (data, 1, 30) for name, data in reversed(seven_sets().items())})


def plain_lora(images, labels, new, seconds):
    """What a user could write with transformers and peft, with the settings of peft's own guide."""
    import peft
    import torch
    import transformers

    end, _ = time.monotonic() + seconds, torch.manual_seed(0)
    classes, codes = np.unique(labels, return_inverse=True)
    processor = transformers.AutoImageProcessor.from_pretrained(DINO)
    network = transformers.AutoModelForImageClassification.from_pretrained(
        DINO, num_labels=len(classes)
    )
    names = {name.rpartition(".")[2] for name, _ in network.named_modules()}
    adapted = sorted(names & {"query", "value", "q_proj", "v_proj"})
    lora = peft.LoraConfig(
        r=16,
        lora_alpha=16,
        lora_dropout=0.1,
        target_modules=adapted,
        modules_to_save=["classifier"],
    )
    network = peft.get_peft_model(network, lora).train()
    optimiser = torch.optim.AdamW([p for p in network.parameters() if p.requires_grad], 1e-3)

    def pixels(files):
        opened = [Image.open(file).convert("RGB") for file in files]
        return processor(opened, do_center_crop=False, size={"height": 112, "width": 112})

    inputs, tests = (torch.tensor(np.array(pixels(x).pixel_values)) for x in (images, new))
    while (left := end - time.monotonic()) > 0:
        optimiser.param_groups[0]["lr"] = 1e-3 * left / seconds
        rows = torch.randint(len(inputs), (16,))
        batch = torch.stack(
            [x.flip([d for d in (1, 2) if torch.rand(1) < 0.5]) for x in inputs[rows]]
        )
        network(pixel_values=batch, labels=torch.tensor(codes)[rows]).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    with torch.inference_mode():
        scores = torch.cat([network.eval()(pixel_values=each).logits for each in tests.split(32)])
    return classes[scores.argmax(dim=1)]


def script(draws=(("red-cells", 1), ("mitoses", 4))):
    """The script gets the time that a training of `tuned` took."""
    print("| | draws | seconds | `tuned` | the script |\n|---|--:|--:|--:|--:|")
    for name, repeats in draws:
        data = mv.load_images(DATA / name / "labels.csv")
        images, labels, found = data.images, data.labels, compared(data, repeats)
        seconds = sum(each.train_seconds for each in found.methods.values())  # They share features.
        theirs = np.mean(
            [
                balanced_accuracy_score(
                    labels[test], plain_lora(images[train], labels[train], images[test], seconds)
                )
                for train, test in found.splits
            ]
        )
        ours = found.methods["tuned"].balanced_accuracy
        print(
            f"| {name} | {repeats} | {seconds:.0f} | {100 * ours:.1f} | {100 * theirs:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    TABLES = {each.__name__: each for each in (cells, script, others)}
    if not set(sys.argv[1:]) <= set(TABLES):
        sys.exit(f"The tables are: {', '.join(TABLES)}")
    warnings.simplefilter("ignore", mv.MahavecWarning)
    for title in sys.argv[1:] or TABLES:
        TABLES[title]()
