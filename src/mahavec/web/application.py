"""What both servers share: their guard, their JSON, and the form of a refusal."""

import json
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse, Response
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from mahavec._version import __version__
from mahavec.runtime.text import printable, some_of

# FastAPI would otherwise give each request's address to any tracer that is installed.
_NO_TELEMETRY = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)


class Json(JSONResponse):
    """It is ASCII, since a file's name may hold bytes that UTF-8 cannot."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, allow_nan=False, separators=(",", ":")).encode()


class Refusal(BaseModel):
    detail: str = Field(description="The cause, and the remedy.")


def refusal(error: HTTPException, request: Request) -> Response:
    """A person who has opened the address in a browser gets a sentence, and a program JSON."""
    if request.headers.get("accept", "").startswith("text/html"):
        text = f"mahavec cannot show this. {error.detail}"
        return PlainTextResponse(printable(text), error.status_code, error.headers)
    return Json({"detail": error.detail}, error.status_code, error.headers)


def new_app(openapi_url: str | None) -> FastAPI:
    # FastAPI's pages of documentation load their scripts from another host.
    settings: dict[str, Any] = {"docs_url": None, "redoc_url": None, "telemetry": _NO_TELEMETRY}
    app = FastAPI(title="mahavec", version=__version__, openapi_url=openapi_url, **settings)

    @app.exception_handler(HTTPException)
    async def refuse(request: Request, error: HTTPException) -> Response:
        return refusal(error, request)

    @app.exception_handler(RequestValidationError)
    async def refuse_malformed(request: Request, error: RequestValidationError) -> Response:
        faults = (f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
        text = f"The request cannot be used ({some_of(faults)})."
        return refusal(HTTPException(422, text), request)

    return app
