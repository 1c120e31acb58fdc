"""The routes that the page has whether it labels or paints: its files, its history and its jobs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import FastAPI, HTTPException, Query
from fastapi.responses import FileResponse

from mahavec.labelling.history import History
from mahavec.labelling.jobs import Jobs, OutdatedError
from mahavec.report.flags import with_flags
from mahavec.web.application import Json, new_app
from mahavec.web.guard import Guard
from mahavec.web.summary import steps

_STATIC = Path(__file__).with_name("static")
# Windows' registry may call a script plain text, and a browser would then refuse it.
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_MOST_BYTES = 2_000_000
Tab = Annotated[str, Query(pattern="^[0-9a-f]{0,32}$")]


def page_app(jobs: Jobs, history: History, host: str, token: str) -> FastAPI:
    """No part of a request ever becomes a path: each name is looked up."""
    app = new_app(openapi_url=None)
    guarding: dict[str, Any] = {"open_paths": ("/static/",), "most_bytes": _MOST_BYTES}
    app.add_middleware(Guard, host=host, token=token, **guarding)
    static = {file.name: file for file in _STATIC.iterdir() if file.suffix in _TYPES}

    @app.get("/")
    def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html", media_type="text/html")

    @app.get("/static/{name}")
    def part(name: str) -> FileResponse:
        if name not in static:
            raise HTTPException(404, "There is no such file.")
        return FileResponse(static[name], media_type=_TYPES[static[name].suffix])

    @app.get("/api/history")
    def past(tab: Tab = "", before: Annotated[int | None, Query(ge=0)] = None) -> Json:
        with jobs.lock:
            return Json({"rows": steps(history, tab, before)})

    @app.post("/api/tasks/{name}")
    def task(name: Literal["train", "predict", "report"]) -> None:
        with refusals():
            jobs.ask_for(name)

    return app


@contextmanager
def refusals() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        status = (
            409 if isinstance(error, OutdatedError) else 507 if isinstance(error, OSError) else 400
        )
        raise HTTPException(status, with_flags(error)) from None
