"""The routes that give the labelling page its pictures."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, HTTPException, Query
from fastapi.responses import Response

from mahavec.io.naming import files_of
from mahavec.io.raster import Box
from mahavec.labelling.session import Session
from mahavec.preprocessing.display import DisplayedImage, picture_bytes
from mahavec.preprocessing.tiles import IMAGE_ERRORS
from mahavec.report.flags import with_flags
from mahavec.runtime.resuming import stamp
from mahavec.web.application import Json

_SMALL, _LARGE, _TILE = 320, 2048, 1024
_KEPT_THUMBNAILS, _DECODED_AT_ONCE = 2000, 3
Channel = Annotated[int | None, Query(ge=0)]


def add_pictures(app: FastAPI, session: Session) -> None:
    """No part of a request ever becomes a path: each name is looked up."""
    decoders, viewer = CapacityLimiter(_DECODED_AT_ONCE), CapacityLimiter(1)

    @lru_cache(_KEPT_THUMBNAILS)
    def thumbnail(file: Path, _stamp: str) -> bytes:
        rgb = DisplayedImage(file, session.reading, _SMALL).whole()
        return picture_bytes(rgb, _SMALL, "jpeg", 85)

    @lru_cache(1)  # The viewer's requests go one at a time, and so share one decoding.
    def viewed(file: Path, _stamp: str, channel: int | None) -> DisplayedImage:
        return DisplayedImage(file, session.reading, _LARGE, channel)

    async def of_file(key: str, work: Callable[[Path, str], Any], limiter: CapacityLimiter) -> Any:
        if key not in (listing := session.state.listing).rows:
            raise HTTPException(404, "the image is no longer in the folder.")
        file = listing.path(listing.rows[key])
        try:
            return await to_thread.run_sync(
                lambda: work(file, stamp(files_of(file))), limiter=limiter
            )
        except IMAGE_ERRORS as error:
            raise HTTPException(422, with_flags(error)) from None

    async def of_viewed(
        key: str, channel: int | None, work: Callable[[DisplayedImage], Any]
    ) -> Any:
        return await of_file(key, lambda *file: work(viewed(*file, channel)), viewer)

    @app.get("/images/{key}/small")
    async def small(key: str) -> Response:
        return Response(await of_file(key, thumbnail, decoders), media_type="image/jpeg")

    @app.get("/images/{key}/large")
    async def large(key: str, channel: Channel = None) -> Response:
        return Response(await of_viewed(key, channel, _large), media_type="image/jpeg")

    @app.get("/images/{key}/tiles/{row}/{column}")
    async def tile(key: str, row: int, column: int, channel: Channel = None) -> Response:
        content = await of_viewed(key, channel, lambda image: _tile(image, row, column))
        return Response(content, media_type="image/png")

    @app.get("/images/{key}/facts")
    async def facts(key: str) -> Json:
        return Json(await of_viewed(key, None, _facts))


def _large(image: DisplayedImage) -> bytes:
    return picture_bytes(image.whole(), _LARGE, "jpeg", 95)


def _tile(image: DisplayedImage, row: int, column: int) -> bytes:
    (height, width), top, left = image.source.shape[:2], row * _TILE, column * _TILE
    if not (0 <= top < height and 0 <= left < width):
        raise HTTPException(404, "the image has no such tile.")
    box = Box(left, top, min(_TILE, width - left), min(_TILE, height - top))
    return picture_bytes(image.region(box), _TILE, "png")


def _facts(image: DisplayedImage) -> dict[str, Any]:
    source = image.source
    names = source.channel_names or [""] * source.n_channels
    channels = [name or f"Channel {number}" for number, name in enumerate(names)]
    return {
        "height": source.shape[0],
        "width": source.shape[1],
        "type": str(source.dtype),
        "tile": _TILE,
        "channels": [] if source.rgb or source.n_channels == 1 else channels,
    }
