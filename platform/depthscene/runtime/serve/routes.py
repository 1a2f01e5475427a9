"""The server's routes."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import FastAPI, File, Form, HTTPException, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from depthscene.errors import UserError
from depthscene.inference.classifier import Classifier, Sensor
from depthscene.inference.prediction import Prediction

MAX_UPLOAD_BYTES = 32 << 20
TOO_LARGE = f"The upload is larger than the limit of {MAX_UPLOAD_BYTES >> 20} MiB. Scale it down."


@dataclass(frozen=True)
class Upload:
    name: str | None
    rgb: bytes
    depth: bytes | None
    sensor: Sensor


@dataclass(frozen=True)
class Health:
    status: str
    classes: list[str]


@dataclass(frozen=True)
class Refusal:
    detail: str


def build_app(
    classifier: Classifier, classify: Callable[[Upload], Awaitable[Prediction | Exception]]
) -> FastAPI:
    # FastAPI's own pages load their scripts from a CDN.
    app = FastAPI(title="depthscene", docs_url=None, redoc_url=None)
    app.add_middleware(_SizeLimit)
    refusals = {
        413: {"model": Refusal, "description": TOO_LARGE},
        422: {"model": Refusal, "description": "A file or field is at fault. `detail` says how."},
    }

    @app.post("/predict", responses=refusals)  # type: ignore[arg-type]
    async def predict(
        request: Request,
        rgb: Annotated[UploadFile, File(description="The colour image.")],
        depth: Annotated[UploadFile | None, File(description="16-bit PNG, TIFF or .npy.")] = None,
        depth_unit: Annotated[str | None, Form(description="mm, cm, m or units a metre.")] = None,
        intrinsics: Annotated[str | None, Form(description="fx,fy,cx,cy in pixels.")] = None,
    ) -> Prediction:
        """Classify one frame."""
        _check_fields([name for name, _ in (await request.form()).multi_items()])
        sensor = classifier.sensor.overridden(depth_unit, intrinsics)
        content = await depth.read() if depth and (depth.size or depth.filename) else None
        answer = await classify(Upload(rgb.filename, await rgb.read(), content, sensor))
        if isinstance(answer, Exception):
            raise answer
        return answer

    @app.get("/health")
    async def health() -> Health:
        """Answers once the model is loaded."""
        return Health("ok", list(classifier.classes))

    @app.exception_handler(UserError)
    async def refuse(_: Request, error: UserError) -> JSONResponse:
        return JSONResponse({"detail": str(error)[:1000]}, 422)

    @app.exception_handler(RequestValidationError)
    async def refuse_form(request: Request, error: RequestValidationError) -> JSONResponse:
        faults = " ".join(f"{fault['loc'][-1]}: {fault['msg']}." for fault in error.errors())
        advice = "Send multipart/form-data, as in: curl -F rgb=@01.jpg -F depth=@01.png"
        return await refuse(request, UserError(f"{faults} {advice}"))

    return app


def _check_fields(names: list[str]) -> None:
    """A mistyped `depth` would otherwise pass as a frame with none."""
    known = ("rgb", "depth", "depth_unit", "intrinsics")
    for name in names:
        if name not in known:
            raise UserError(f"The field {name!r} is not known. The fields are {', '.join(known)}.")
        if names.count(name) > 1:
            raise UserError(f"The field {name} is given twice. Send one frame a request.")


class _SizeLimit:
    """Refuses by the declared length or, where there is none, as the bytes arrive."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        declared = int(Headers(raw=scope.get("headers", [])).get("content-length", 0))
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if max(declared, received) > MAX_UPLOAD_BYTES:
                raise HTTPException(413, TOO_LARGE)
            return message

        await self.app(scope, counted, send)
