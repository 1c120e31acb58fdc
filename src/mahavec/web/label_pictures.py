"""The routes that give the labelling page its pictures."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, FastAPI, HTTPException, Query
from fastapi.responses import Response

from mahavec.io.objects import FieldObject
from mahavec.io.raster import Box
from mahavec.preprocessing.display import DisplayedImage, picture_bytes
from mahavec.preprocessing.object_display import DisplayedObject
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.preprocessing.tiles import IMAGE_ERRORS
from mahavec.report.flags import with_flags
from mahavec.web.application import Json

_SMALL, _CLOSE_UP, _LARGE, _TILE = 320, 800, 2048, 1024
_KEPT_THUMBNAILS, _KEPT_FIELDS, _DECODED_AT_ONCE = 2000, 12, 3
Channel = Annotated[int | None, Query(ge=0)]
Displayed = DisplayedImage | DisplayedObject


class Picture(NamedTuple):
    image: Path | FieldObject
    stamp: str  # It changes with the image's files.
    window: int = 0  # The side of an object's.


class _Shown(NamedTuple):
    image: Path | FieldObject
    stamp: str
    window: int
    channel: int | None
    in_field: bool


def add_pictures(
    app: FastAPI,
    picture_with: Callable[[str], Picture],
    reading: Callable[[], Preprocessor],
    n_viewed: int = 1,
) -> None:
    """No part of a request ever becomes a path: each name is looked up."""
    decoders, viewer = CapacityLimiter(_DECODED_AT_ONCE), CapacityLimiter(1)

    @lru_cache(_KEPT_FIELDS)
    def field(file: Path, _stamp: str, side: int, channel: int | None) -> DisplayedImage:
        return DisplayedImage(file, reading(), side, channel)

    def displayed(shown: _Shown, side: int) -> Displayed:
        if not isinstance(shown.image, FieldObject):
            return DisplayedImage(shown.image, reading(), side, shown.channel)
        whole = field(shown.image.scan, shown.stamp, side, shown.channel)
        side = side if shown.in_field else min(side, _CLOSE_UP)
        return DisplayedObject(shown.image, whole, shown.window, side, shown.in_field)

    @lru_cache(_KEPT_THUMBNAILS)
    def thumbnail(shown: _Shown) -> bytes:
        return picture_bytes(displayed(shown, _SMALL).whole(), _SMALL, "jpeg", 85)

    @lru_cache(n_viewed)  # The viewer's requests go one at a time, and so share one decoding.
    def viewed(shown: _Shown) -> Displayed:
        return displayed(shown, _LARGE)

    def asked(key: str, channel: Channel = None, in_field: bool = False) -> _Shown:
        return _Shown(*picture_with(key), channel, in_field)

    Shown = Annotated[_Shown, Depends(asked)]

    async def made(work: Callable[[], Any], limiter: CapacityLimiter = viewer) -> Any:
        try:
            return await to_thread.run_sync(work, limiter=limiter)
        except IMAGE_ERRORS as error:
            raise HTTPException(422, with_flags(error)) from None

    @app.get("/images/{key}/small")
    async def small(shown: Shown) -> Response:
        return Response(await made(lambda: thumbnail(shown), decoders), media_type="image/jpeg")

    @app.get("/images/{key}/large")
    async def large(shown: Shown) -> Response:
        return Response(await made(lambda: _large(viewed(shown))), media_type="image/jpeg")

    @app.get("/images/{key}/tiles/{row}/{column}")
    async def tile(shown: Shown, row: int, column: int) -> Response:
        return Response(
            await made(lambda: _tile(viewed(shown), row, column)), media_type="image/png"
        )

    @app.get("/images/{key}/facts")
    async def facts(shown: Shown) -> Json:
        return Json(await made(lambda: _facts(viewed(shown))))


def _large(image: Displayed) -> bytes:
    return picture_bytes(image.whole(), _LARGE, "jpeg", 95)


def _tile(image: Displayed, row: int, column: int) -> bytes:
    (_, _, width, height), top, left = image.box, row * _TILE, column * _TILE
    if not (0 <= top < height and 0 <= left < width):
        raise HTTPException(404, "The image has no such tile.")
    box = Box(left, top, min(_TILE, width - left), min(_TILE, height - top))
    return picture_bytes(image.region(box), _TILE, "png")


def _facts(image: Displayed) -> dict[str, Any]:
    source = image.source
    names = source.channel_names or [""] * source.n_channels
    channels = [name or f"Channel {number}" for number, name in enumerate(names)]
    return {
        "height": image.box.height,
        "width": image.box.width,
        "type": str(source.dtype),
        "tile": _TILE,
        "channels": [] if source.rgb or source.n_channels == 1 else channels,
    }
