"""The routes of the labelling page."""

from fastapi import FastAPI, HTTPException
from fastapi.responses import FileResponse

from mahavec.labelling.facts import LABEL
from mahavec.labelling.listing import key_of
from mahavec.labelling.saved_models import saved_models
from mahavec.labelling.session import Session
from mahavec.runtime.resuming import stamp
from mahavec.web import views
from mahavec.web.actions import Act
from mahavec.web.application import Json
from mahavec.web.label_pictures import Picture, add_pictures
from mahavec.web.page import Tab, page_app, refusals
from mahavec.web.summary import problems, summary

_OF_THE_REPORT = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def label_app(session: Session, host: str, token: str) -> FastAPI:
    app = page_app(session, session.file.history, host, token)
    _add_results(app, session)

    def picture(key: str) -> Picture:
        if (row := (listing := session.state.listing).rows.get(key)) is None:
            raise HTTPException(404, "The image is no longer in the folder.")
        return Picture(listing.image(row), stamp(listing.files_of(row)), listing.window)

    add_pictures(app, picture, lambda: session.reading)

    @app.get("/api/summary")
    def look(tab: Tab = "", shown: str = "") -> Json:
        with session.lock:
            session.look_at_files()
            return Json(summary(session, tab, shown.split(",")))

    @app.post("/api/views/{name}")
    def view(name: views.Name, choice: views.ImageSelection) -> Json:
        return Json(views.VIEWS[name](session.state, choice))

    @app.get("/api/problems")
    def broken() -> Json:
        return Json({"rows": problems(session.state)})

    @app.post("/api/actions")
    def act(act: Act, tab: Tab = "", shown: str = "") -> Json:
        """It answers once the table is on disk, with some of the images that changed."""
        with session.lock:
            with refusals():
                outcome = session.act(tab, act.action.apply, act.request)
            keys = (key_of(key.subject) for key, *_ in outcome.changes if key.kind == LABEL)
            rows = [row for row in map(session.state.listing.rows.get, keys) if row is not None]
            reply = {
                "description": outcome.description,
                "n_spared": outcome.n_spared,
                "changed": [views.card(session.state, row) for row in rows[: views.PAGE]],
                "summary": summary(session, tab, shown.split(",")),
            }
            return Json(reply)

    return app


def _add_results(app: FastAPI, session: Session) -> None:
    """No part of a request ever becomes a path: each name is looked up."""

    @app.get("/results/{number}/{kind}")
    def result(number: str, kind: str, download: bool = False) -> FileResponse:
        own = (each for each in saved_models(session.file.results) if each.folder.name == number)
        if not (saved_model := next(own, None)) or not (path := saved_model.files().get(kind)):
            raise HTTPException(404, f"There is no such result in {session.file.results}.")
        if kind == "report" and not download:
            headers = {"Content-Security-Policy": _OF_THE_REPORT}
            return FileResponse(path, headers=headers, media_type="text/html")
        return FileResponse(path, filename=path.name)
