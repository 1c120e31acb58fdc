"""The routes of the page while it is used for painting."""

from functools import partial
from typing import Any

import numpy as np
import shapely
from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI
from fastapi.responses import Response

from mahavec.io.naming import files_of
from mahavec.labelling.history import OUTSIDE
from mahavec.labelling.listing import key_of
from mahavec.labelling.notices import Notice
from mahavec.painting.preview import PIECE
from mahavec.painting.session import PaintSession
from mahavec.report.flags import with_flags
from mahavec.runtime.resuming import stamp
from mahavec.runtime.text import printable
from mahavec.web.application import Json
from mahavec.web.label_pictures import Picture, add_pictures
from mahavec.web.page import Tab, page_app, refusals
from mahavec.web.paint_actions import Act, count_strokes, name_with, question_of
from mahavec.web.summary import of_the_page

_KEPT_IMAGES = 4  # The points go from image to image.
_MOST_EDITS = 3


def paint_app(session: PaintSession, host: str, token: str) -> FastAPI:
    app, mapper = page_app(session, session.files.history, host, token), CapacityLimiter(1)

    def picture(key: str) -> Picture:
        with refusals():
            image = session.images[name_with(session, key)]
        return Picture(image, stamp(files_of(image)))

    add_pictures(app, picture, lambda: session.reading, _KEPT_IMAGES)

    @app.get("/api/summary")
    def look(tab: Tab = "") -> Json:
        with session.lock:
            session.look_at_files()
            return Json(_summary(session, tab))

    @app.post("/api/actions")
    def act(act: Act, tab: Tab = "") -> Json:
        """It answers once the files are on disk."""
        with session.lock, refusals():
            outcome = session.act(tab, act.action.apply, act.request)
            reply = {"description": outcome.description, "n_spared": outcome.n_spared}
            return Json(reply | {"changed": [], "summary": _summary(session, tab)})

    @app.get("/api/strokes/{key}")
    def strokes(key: str) -> Json:
        with session.lock, refusals():
            painting, revision = session.files.painting, len(session.files.history.steps)
            own = painting.outlines.get(name_with(session, key), ())
        rows = [
            {
                "label": painting.classes.id_of(label),
                "rings": [
                    shapely.get_coordinates(ring).tolist() for ring in shapely.get_rings(area)
                ],
            }
            for label, area in own
        ]
        return Json({"revision": revision, "rows": rows})

    @app.get("/api/map/{key}/{row}/{column}")
    async def piece(key: str, row: int, column: int) -> Response:
        with refusals():
            work = partial(_piece, session, name_with(session, key), row, column)
            return Response(
                await to_thread.run_sync(work, limiter=mapper),
                media_type="application/octet-stream",
            )

    return app


def _piece(session: PaintSession, name: str, row: int, column: int) -> bytes:
    """Two bytes a pixel: its class's slot, from 1, and its probability. Before a model, none."""
    painting, preview = session.files.painting, session.preview
    if preview is None or name not in session.places:
        raise ValueError("This image has no map.")
    if not _can_map(session):
        preview.warm(session.places[name], row, column)
        return b""
    strokes = sorted(
        (session.places[n], own) for n, own in painting.outlines.items() if n in session.places
    )
    codes, sureness, names = preview.piece(tuple(strokes), session.places[name], row, column)
    slots = np.array([1 + painting.classes.classes[each].slot for each in names])
    found = np.zeros((PIECE, PIECE, 2), np.uint8)
    found[: len(codes), : codes.shape[1]] = np.dstack([slots[codes], np.rint(255 * sureness)])
    return found.tobytes()


def _can_map(session: PaintSession) -> bool:
    outlines = session.files.painting.outlines
    return len({each.label for name in session.places for each in outlines.get(name, ())}) > 1


def _summary(session: PaintSession, tab: str) -> dict[str, Any]:
    painting, history, preview = session.files.painting, session.files.history, session.preview
    edits = [n for n, step in enumerate(history.steps) if step.author == OUTSIDE and step.changes]
    notices = [
        Notice(f"Another program has {history.steps[n].description}.", n)
        for n in edits[-_MOST_EDITS:]
        if n >= history.n_earlier and n not in history.undone
    ]
    notices += [Notice(text) for texts in list(session.remarks.values()) for text in texts]
    question, areas = question_of(session), session.areas
    return of_the_page(session, history, tab, notices) | {
        "is_painting": True,
        "cards": {},
        "folder": printable(session.root.resolve().name),
        "table": printable(session.files.folder),
        "table_fault": session.fault and with_flags(session.fault),
        "noun": "image",
        "classes": [
            {"id": id, "name": name, "slot": slot, "count": count_strokes(painting, name)}
            for name, (id, slot) in painting.classes.classes.items()
        ],
        "images": len(session.images),
        "labelled": sum(bool(painting.outlines.get(name)) for name in session.images),
        "pictures": [
            {
                "id": key_of(name),
                "name": printable(name),
                "is_painted": bool(painting.outlines.get(name)),
                "step": preview.step(session.places[name])
                if preview and name in session.places
                else None,
            }
            for name in session.images
        ],
        "piece": PIECE,
        "is_studying": not session.is_studied,
        "can_map": _can_map(session),
        "n_points": sum(len(painting.points.get(name, ())) for name in session.shapes),
        "question": question and question._replace(image=key_of(question.image))._asdict(),
        "areas": areas and areas | {"warnings": list(map(with_flags, areas["warnings"]))},
    }
