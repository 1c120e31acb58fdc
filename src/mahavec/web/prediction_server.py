"""The server that keeps a model warm."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, HTTPException, Query, Request
from pydantic import BaseModel, ConfigDict, Field
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from mahavec._version import __version__
from mahavec.embedding.estimator import executor_of, state_of
from mahavec.embedding.resolving import name_of_method
from mahavec.exceptions import collected_warnings
from mahavec.features.describing import pinned
from mahavec.models.recognising import drift_of, recognising, seen_in
from mahavec.preprocessing.foreground import AUTOMATIC
from mahavec.report.flags import with_flags
from mahavec.report.prediction_table import PredictionTable, limits_of, warnings_of
from mahavec.runtime.cache import NoCache
from mahavec.runtime.diagnostics import is_failure
from mahavec.runtime.threads import thread_count
from mahavec.web.application import Json, Refusal, new_app
from mahavec.web.guard import Guard

MOST_IMAGES = 256
_WATCHED = 30  # So many of the last images make a batch, unless one request has more.
_FILE = {"type": "string", "format": "binary"}
_BODY = {
    "description": "One image file as the whole body, or several as the files of a form.",
    "required": True,
    "content": {
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": {
            "schema": {
                "type": "object",
                "properties": {"images": {"type": "array", "items": _FILE}},
            }
        },
    },
}


class Prediction(BaseModel):
    """A row of `mahavec predict`. The parameters of the request may add further columns."""

    model_config = ConfigDict(extra="allow")
    image: str = Field(description="The file's name in the form, or else its number.")
    label: str | None = Field(None, description="A model of good images gives none.")
    confidence: float | None = Field(None, description="The label's probability.")
    unusual: bool | None = Field(description="Whether it is unlike the training images.")
    problem: str | None = Field(description="Why there is no answer, if there is none.")
    novelty: float | None = Field(description="`unusual` is a threshold on it.")
    trained_on: bool | None = Field(description="Whether it, or a near copy, trained the model.")


class Reply(BaseModel):
    predictions: list[Prediction] = Field(description="In the order of the request.")
    warnings: list[str]


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    version: str = __version__
    method: str
    classes: list[str] = Field(description="A model of good images has none.")


_LARGE_BLOCK = 30 * 2**20
_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"model": Reply},
    "default": {"model": Refusal, "description": "The request was refused."},
}


class WarmModel:
    """Answers on any thread. Of the last images, only what shows a drift is kept."""

    def __init__(self, model: Any, near_copies: bool) -> None:
        self.model, self.limits = model, limits_of(model)
        self._scoring = recognising(model, near_copies, with_looks=True).scoring
        self._drift_in, self._recent = drift_of(model), deque[Any](maxlen=_WATCHED)
        self._executor = replace(executor_of(model), cache=NoCache())
        state = state_of(model)
        if state.preprocessor.mask not in (None, AUTOMATIC):
            raise ValueError(
                "This model reads a mask file beside each image, and a request brings none. Set "
                "`mask` to auto or none."
            )
        if state.preprocessor.conditions.object_side:
            raise ValueError(
                "This model classifies objects, and a request brings no mask. Use 'mahavec count'."
            )
        self._is_tiled = state.preprocessor.tile is not None
        for branch in state.branches:
            pinned(branch.extractor)  # A missing network shows now.
        self._warm_up(max(state.preprocessor.channels or [2]) + 1)

    def _warm_up(self, n_channels: int) -> None:
        """Load the kernels, so that the first request need not wait for them."""
        noise = np.random.default_rng(0).integers(0, 256, (128, 128, n_channels), np.uint8)
        self.reply([noise], ["noise"])
        self._recent.clear()
        # Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise every
        # request would get its arrays afresh from the system, which takes milliseconds.
        np.empty(_LARGE_BLOCK, np.uint8)

    def reply(self, images: Sequence[Any], names: Sequence[str], **columns: Any) -> dict[str, Any]:
        table, executor = PredictionTable(**columns), self._executor
        table.header(self.model)  # A column that the model lacks is refused before the work.
        if len(images) == 1 and not self._is_tiled:
            executor = replace(executor, n_jobs=1)  # Threads would only take time to start.
        with collected_warnings() as warnings, self._scoring(images, executor, False) as found:
            named = list(zip(names, found, strict=True))
        seen = [each for _, answer in named if (each := seen_in(self.model, answer))]
        self._recent.extend(seen)
        batch = max(seen, list(self._recent.copy()), key=len)
        warnings += warnings_of(named) + (self._drift_in(batch) if len(batch) >= _WATCHED else [])
        rows = [row for name, answer in named for row in table.rows(self.model, [answer], [name])]
        reply = {"predictions": rows, "warnings": list(map(with_flags, self.limits + warnings))}
        if all(is_failure(answer.problem) for _, answer in named):
            return {"detail": rows[0]["problem"], **reply}
        return reply


def prediction_app(warm: WarmModel, host: str, token: str | None) -> FastAPI:
    app = new_app("/openapi.json")
    app.add_middleware(Guard, host=host, token=token)
    model, cores = warm.model, CapacityLimiter(thread_count(warm.model.n_jobs))
    classes = list(map(str, getattr(model, "classes_", ())))

    @app.get("/health")
    async def health() -> Health:
        """Answers at once, however busy the model is."""
        return Health(method=name_of_method(model), classes=classes)

    @app.post("/predict", responses=_ANSWERS, openapi_extra={"requestBody": _BODY})
    async def predict(
        request: Request,
        per: Annotated[
            Literal["image", "tile"], Query(description="What a row is about.")
        ] = "image",
        top: Annotated[int, Query(ge=1, description="Give so many labels.")] = 1,
        unsure_below: Annotated[
            float | None, Query(ge=0, le=1, description="Mark confidences under this.")
        ] = None,
    ) -> Json:
        """A broken image gets a `problem`. If all are broken, the status is 422."""
        images, names = await _images_of(request)
        columns = {"per": per, "top": top, "unsure_below": unsure_below}
        try:
            reply = await to_thread.run_sync(
                lambda: warm.reply(images, names, **columns), limiter=cores
            )
        except ValueError as error:
            raise HTTPException(422, str(error)) from None
        except MemoryError:
            raise HTTPException(413, "Out of memory. Send fewer or smaller images.") from None
        return Json(reply, 422 if "detail" in reply else 200)

    return app


async def _images_of(request: Request) -> tuple[list[bytes], list[str]]:
    remedy = "Send an image file's bytes as the body, or several as the files of a form."
    try:
        if not request.headers.get("content-type", "").lower().startswith("multipart/"):
            if content := await request.body():
                return [content], ["0"]
            raise HTTPException(400, f"The request is empty. {remedy}")
        parser = MultiPartParser(request.headers, request.stream(), max_files=MOST_IMAGES)
        parser.spool_max_size = 0  # This means no limit: an upload never goes to disk.
        form = await parser.parse()
    except (ClientDisconnect, MultiPartException, ValueError) as error:
        raise HTTPException(400, f"The request cannot be used: {error} {remedy}") from None
    try:
        parts = [part for _, part in form.multi_items()]
        files = [part for part in parts if isinstance(part, UploadFile)]
        if not files or len(files) < len(parts):
            raise HTTPException(400, f"Every part of the form must be a file. {remedy}")
        names = [file.filename or str(number) for number, file in enumerate(files)]
        return [await file.read() for file in files], names
    finally:
        await form.close()
