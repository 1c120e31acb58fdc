"""The published DINOv2 weights that need no torch: finding, downloading and checking them."""

import hashlib
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from mahavec.features.backbones.weight_files import (
    CONFIG,
    PROCESSING,
    WEIGHTS,
    check_whole,
    hub,
    lack_of_room,
)
from mahavec.runtime.files import new_folder

DEFAULT_BACKBONE = "facebook/dinov2-small"
CREDIT = (
    "DINOv2, by Meta AI, under the Apache License 2.0: Oquab et al., “DINOv2: Learning Robust "
    "Visual Features without Supervision”, arXiv:2304.07193."
)
_OWNER, _FILES = "facebook", (CONFIG, PROCESSING, WEIGHTS)


class Official(NamedTuple):
    name: str
    megabytes: int
    revision: str  # A commit of its repository on Hugging Face.
    sha256: str  # Of the file of weights.
    fingerprint: str

    @property
    def repository(self) -> str:
        return f"{_OWNER}/{self.name}"


OFFICIAL = {
    each.name: each
    for each in (
        Official(
            "dinov2-small",
            88,
            "ed25f3a31f01632728cabb09d1542f84ab7b0056",
            "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
            "c323e901ac246eccfbbb9e63feb2c7b8",
        ),
        Official(
            "dinov2-base",
            346,
            "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
            "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
            "f52f057ea87aa48af89d264d29a76208",
        ),
        Official(
            "dinov2-with-registers-small",
            88,
            "0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
            "78e7f952c5af83cf6da38f08ff52b062bbe00c1adf39c4c7e0361969f27abae7",
            "4d676fd7f873624510d4ca8c6ee58996",
        ),
        Official(
            "dinov2-with-registers-base",
            346,
            "a1d738ccfa7ae170945f210395d99dde8adb1805",
            "7a6f7b3b9fa4b8732e707476a03cd6cdce210048582f21aafb7991c17d98e362",
            "0710af1dc632ec4f411e655aa209c7d6",
        ),
    )
}


def official_of(model: str) -> Official | None:
    """A folder comes before a repository of the same name."""
    return None if Path(model).is_dir() else OFFICIAL.get(model.removeprefix(f"{_OWNER}/"))


def downloaded_folder(official: Official) -> Path | None:
    """In Hugging Face's cache. transformers may have left the same files at another revision."""
    for revision in (official.revision, "main"):
        found = [
            hub().try_to_load_from_cache(official.repository, name, revision=revision)
            for name in _FILES
        ]
        if all(isinstance(path, str) for path in found):
            return Path(found[0]).parent
    return None


def official_folder(official: Official) -> Path:
    return downloaded_folder(official) or _download(official)


def check_digest(official: Official, folder: Path) -> None:
    check_whole(folder)
    with (path := folder / WEIGHTS).open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if found != official.sha256:
        raise ValueError(
            f"These are not the published weights of {official.repository}: their SHA-256 is "
            f"{found}, not {official.sha256}.\nDelete {path.resolve()}, and try again."
        )


def copy_official(official: Official, folder: Path) -> None:
    """Make a folder that serves as `backbone` on any machine."""
    with new_folder(folder) as draft:
        source = official_folder(official)
        check_digest(official, source)
        for name in _FILES:
            shutil.copyfile(source / name, draft / name)
        (draft / "CREDIT.md").write_text(CREDIT + "\n", encoding="utf-8")


def _download(official: Official) -> Path:
    client = hub()
    anonymous = {"revision": official.revision, "token": False}  # These weights are public.
    try:
        # This fails at once without a network, where a download would try for half a minute.
        url = client.hf_hub_url(official.repository, CONFIG, revision=official.revision)
        client.get_hf_file_metadata(url, token=False)
        print(
            f"Downloading the network {official.repository} from {client.constants.ENDPOINT}, "
            f"once: {official.megabytes} MB, by Meta AI, under the Apache License 2.0.\n"
            f"It is kept in {client.constants.HF_HUB_CACHE}. None of your data is sent.",
            file=sys.stderr,
        )
        for name in _FILES:
            path = client.hf_hub_download(official.repository, name, **anonymous)
    except Exception as error:  # The client and its transports each have their own.
        if on_disk := lack_of_room(error):
            raise OSError(f"Cannot keep the network {official.repository}: {on_disk}") from error
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise OSError(
            f"Cannot load the backbone {official.repository}, which is not on this machine and "
            f"could not be downloaded: {cause}\nOn a machine with a network, run 'mahavec fetch "
            f"{official.name} -o FOLDER'. Bring that folder here, and give it as `backbone`.\n"
            "The method fast needs no download."
        ) from error
    return Path(path).parent
