"""The routes of the labelling page."""

from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import FastAPI, HTTPException, Query
from fastapi.responses import FileResponse

from mahavec.labelling.facts import LABEL
from mahavec.labelling.listing import key_of
from mahavec.labelling.saved_models import saved_models
from mahavec.labelling.session import OutdatedError, Session
from mahavec.report.flags import with_flags
from mahavec.web import views
from mahavec.web.actions import Act
from mahavec.web.application import Json, new_app
from mahavec.web.guard import Guard
from mahavec.web.label_pictures import add_pictures
from mahavec.web.summary import problems, steps, summary

_STATIC = Path(__file__).with_name("static")
# Windows' registry may call a script plain text, and a browser would then refuse it.
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_MOST_BYTES = 2_000_000
_OF_THE_REPORT = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
Tab = Annotated[str, Query(pattern="^[0-9a-f]{0,32}$")]


def label_app(session: Session, host: str, token: str) -> FastAPI:
    app = new_app(openapi_url=None)
    guarding: dict[str, Any] = {"open_paths": ("/static/",), "most_bytes": _MOST_BYTES}
    app.add_middleware(Guard, host=host, token=token, **guarding)
    _add_files(app, session)
    add_pictures(app, session)
    history = session.file.history

    @app.get("/api/summary")
    def look(tab: Tab = "", shown: str = "") -> Json:
        with session.lock:
            session.look_at_table()
            return Json(summary(session, tab, shown.split(",")))

    @app.post("/api/views/{name}")
    def view(name: views.Name, choice: views.ImageSelection) -> Json:
        return Json(views.VIEWS[name](session.state, choice))

    @app.get("/api/problems")
    def broken() -> Json:
        return Json({"rows": problems(session.state)})

    @app.get("/api/history")
    def past(tab: Tab = "", before: Annotated[int | None, Query(ge=0)] = None) -> Json:
        with session.lock:
            return Json({"rows": steps(history, tab, before)})

    @app.post("/api/actions")
    def act(act: Act, tab: Tab = "", shown: str = "") -> Json:
        """It answers once the table is on disk, with some of the images that changed."""
        with session.lock:
            try:
                outcome = session.act(tab, act.action.apply, act.request)
            except (OSError, ValueError) as error:
                raise _refusal(error) from None
            keys = (key_of(key.subject) for key, *_ in outcome.changes if key.kind == LABEL)
            rows = [row for row in map(session.state.listing.rows.get, keys) if row is not None]
            reply = {
                "description": outcome.description,
                "n_spared": outcome.n_spared,
                "changed": [views.card(session.state, row) for row in rows[: views.PAGE]],
                "summary": summary(session, tab, shown.split(",")),
            }
            return Json(reply)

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

    @app.get("/results/{number}/{kind}")
    def result(number: str, kind: str, download: bool = False) -> FileResponse:
        own = (each for each in saved_models(session.file.results) if each.folder.name == number)
        if not (saved_model := next(own, None)) or not (path := saved_model.files().get(kind)):
            raise HTTPException(404, f"there is no such result in {session.file.results}.")
        if kind == "report" and not download:
            headers = {"Content-Security-Policy": _OF_THE_REPORT}
            return FileResponse(path, headers=headers, media_type="text/html")
        return FileResponse(path, filename=path.name)
