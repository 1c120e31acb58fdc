"""The routes of the labelling page."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, HTTPException, Query
from fastapi.responses import FileResponse, Response

from mahavec.io.naming import files_of
from mahavec.labelling.session import MODEL, PREDICTIONS, REPORT, OutdatedError, Session
from mahavec.preprocessing.display import display_rgb, picture_bytes
from mahavec.preprocessing.tiles import IMAGE_ERRORS
from mahavec.report.flags import with_flags
from mahavec.runtime.resuming import stamp
from mahavec.web import views
from mahavec.web.actions import Act, Undo
from mahavec.web.application import Json, new_app
from mahavec.web.guard import Guard

_STATIC = Path(__file__).with_name("static")
# Windows' registry may call a script plain text, and a browser would then refuse it.
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_SIDES, _QUALITIES = {"small": 320, "large": 2048}, {"small": 85, "large": 95}
_KEPT_THUMBNAILS, _DECODED_AT_ONCE = 2000, 3
_MOST_BYTES = 2_000_000
_MOST_CHANGES = 240  # The page needs no more than those that it may be showing.
_OF_THE_REPORT = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def label_app(session: Session, host: str, token: str) -> FastAPI:
    app = new_app(openapi_url=None)
    guarding: dict[str, Any] = {"open_paths": ("/static/",), "most_bytes": _MOST_BYTES}
    app.add_middleware(Guard, host=host, token=token, **guarding)
    _add_files(app, session)
    _add_pictures(app, session)

    @app.get("/api/summary")
    def summary() -> Json:
        with session.lock:
            session.look_at_table()
            return Json(views.summary(session))

    @app.get("/api/views/{name}")
    def view(name: views.Name, choice: Annotated[views.ImageSelection, Query()]) -> Json:
        return Json(views.VIEWS[name](session.state, choice) | {"page": views.PAGE})

    @app.get("/api/problems")
    def problems() -> Json:
        found = views.problems(session.state)
        return Json([each | {"text": with_flags(each["text"])} for each in found])

    @app.post("/api/actions")
    def act(act: Act) -> Json:
        """It answers once the table is on disk, with the images that changed."""
        with session.lock:
            before = session.state.labels
            try:
                if isinstance(act.action, Undo):
                    session.undo(act.revision)
                else:
                    session.act(act.revision, act.action.apply)
            except (OSError, ValueError) as error:
                raise _refusal(error) from None
            state = session.state
            changed = [
                row
                for row, name in enumerate(state.listing.names)
                if state.entries[row][:2] != before.of(name)[:2]
            ]
            cards = [views.card(state, row) for row in changed[:_MOST_CHANGES]]
            reply = {"changed": cards, "is_whole": len(cards) == len(changed)}
            return Json(reply | {"summary": views.summary(session)})

    @app.post("/api/tasks/{name}")
    def task(name: Literal["train", "predict", "report"]) -> None:
        try:
            session.ask_for(name)
        except OutdatedError as error:
            raise _refusal(error) from None

    return app


def _refusal(error: Exception) -> HTTPException:
    status = 409 if isinstance(error, OutdatedError) else 507 if isinstance(error, OSError) else 400
    return HTTPException(status, with_flags(error))


def _add_files(app: FastAPI, session: Session) -> None:
    """No part of a request ever becomes a path: each name is looked up."""
    static = {file.name: file for file in _STATIC.iterdir() if file.suffix in _TYPES}

    @app.get("/")
    def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html", media_type="text/html")

    @app.get("/static/{name}")
    def part(name: str) -> FileResponse:
        if name not in static:
            raise HTTPException(404, "there is no such file.")
        return FileResponse(static[name], media_type=_TYPES[static[name].suffix])

    @app.get("/results/{name}")
    def result(name: str) -> FileResponse:
        saved_model = session.saved_model
        made = {
            each: saved_model.folder / each for each in (MODEL, PREDICTIONS, REPORT) if saved_model
        }
        if name not in made or not made[name].is_file():
            raise HTTPException(404, "there is no such result.")
        if name == REPORT:
            headers = {"Content-Security-Policy": _OF_THE_REPORT}
            return FileResponse(made[name], headers=headers, media_type="text/html")
        return FileResponse(made[name], filename=name)


def _add_pictures(app: FastAPI, session: Session) -> None:
    decoders = CapacityLimiter(_DECODED_AT_ONCE)

    def draw(file: Path, size: str, channel: int | None) -> bytes:
        rgb = display_rgb(file, session.reading, _SIDES[size], channel)
        return picture_bytes(rgb, _SIDES[size], "jpeg", _QUALITIES[size])

    @lru_cache(_KEPT_THUMBNAILS)
    def thumbnail(file: Path, _stamp: str) -> bytes:
        return draw(file, "small", None)

    async def of_image(key: str, work: Callable[[Path], Any]) -> Any:
        if key not in (listing := session.state.listing).rows:
            raise HTTPException(404, "there is no such image in this folder.")
        try:
            return await to_thread.run_sync(work, listing.path(listing.rows[key]), limiter=decoders)
        except IMAGE_ERRORS as error:
            raise HTTPException(422, with_flags(error)) from None

    @app.get("/images/{key}/small")
    async def small(key: str) -> Response:
        content = await of_image(key, lambda file: thumbnail(file, stamp(files_of(file))))
        return Response(content, media_type="image/jpeg")

    @app.get("/images/{key}/large")
    async def large(key: str, channel: Annotated[int | None, Query(ge=0)] = None) -> Response:
        content = await of_image(key, lambda file: draw(file, "large", channel))
        return Response(content, media_type="image/jpeg")

    @app.get("/images/{key}/facts")
    async def facts(key: str) -> Json:
        source = await of_image(key, session.reading.open)
        height, width = source.shape[:2]
        shape = {"height": height, "width": width, "channels": source.n_channels}
        return Json(shape | {"is_rgb": source.rgb, "type": str(source.dtype)})
