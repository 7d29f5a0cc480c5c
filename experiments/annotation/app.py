"""The HTTP interface of a `Workspace`. No request names a file, other than the page's static files."""

import json
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from data_pipelines.io.label_files import Box
from experiments.annotation.session import RangeAction, Session
from experiments.annotation.workspace import Workspace
from mmft_jax.errors import InputError

_ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]"]  # with any port, since an SSH tunnel may change it
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Referrer-Policy": "no-referrer",  # the address contains the token
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_PNG_SIGNATURE = b"\x89PNG"

Target = Annotated[int, msgspec.Meta(ge=1, le=9999)]


class _BoxRequest(msgspec.Struct):
    target: Target
    index: int
    box: Box


class _PointRequest(msgspec.Struct):
    target: Target
    index: int
    point: tuple[float, float]


class _RangeRequest(msgspec.Struct):
    target: Target
    first: int
    last: int
    action: RangeAction


class _TrackRequest(msgspec.Struct):
    targets: list[Target]
    index: int


class _EmptyRequest(msgspec.Struct):
    pass


class _StateQuery(msgspec.Struct):
    since: int = 0


class _SpectrumQuery(msgspec.Struct):
    x: int
    y: int
    box: Box | None


# For each POST route: the method of `Session`, and the type of the body, whose fields are its arguments.
_OPERATIONS: dict[str, tuple[Callable[..., object], type[msgspec.Struct]]] = {
    "box": (Session.set_box, _BoxRequest),
    "point": (Session.segment_point, _PointRequest),
    "range": (Session.edit_range, _RangeRequest),
    "undo": (Session.undo_edit, _EmptyRequest),
    "redo": (Session.redo_edit, _EmptyRequest),
    "track": (Session.start_tracking, _TrackRequest),
    "stop": (Session.stop_tracking, _EmptyRequest),
}


def create_app(workspace: Workspace, token: str, format_message: Callable[[str], str] = str) -> Starlette:
    """Returns the application that serves the page below `/TOKEN/`.

    Args:
        workspace: The videos and their labels.
        token: A secret of URL-safe characters.
        format_message: Rewrites an error message for the user.
    """

    def get_session(request: Request) -> Session:
        if (session := workspace.session).id != request.path_params["session_id"]:
            raise HTTPException(409, "Another tab has opened a different video. Reload this page to continue here.")
        return session

    def list_videos(request: Request) -> Response:
        return _encode_text({"names": [video.name for video in workspace.videos], "open_index": workspace.open_index})

    def open_video(request: Request) -> Response:
        return _encode_text(workspace.open_video(request.path_params["index"]).describe_video())

    def get_image(request: Request) -> Response:
        session = get_session(request)
        index = session.check_index(request.path_params["index"])
        image = session.images.read_image(index, request.query_params.get("view", "colour"))
        return Response(image, media_type="image/png" if image.startswith(_PNG_SIGNATURE) else "image/jpeg")

    def get_spectrum(request: Request) -> Response:
        box = request.query_params.get("box")
        query = msgspec.convert({**request.query_params, "box": box and box.split(",")}, _SpectrumQuery, strict=False)
        spectrum = get_session(request).read_spectrum(request.path_params["index"], query.x, query.y, query.box)
        return Response(msgspec.json.encode(spectrum), media_type="application/json")  # it writes NaN as null

    def get_state(request: Request, focus: object = None) -> Response:
        query = msgspec.convert(dict(request.query_params), _StateQuery, strict=False)
        snapshot = get_session(request).get_snapshot(query.since)
        for status in (snapshot["run"], snapshot["model"]):
            if status and status["error"]:
                status["error"] = format_message(status["error"])
        return _encode_text(snapshot | {"focus": focus})

    def create_endpoint(name: str) -> Callable[[Request], Awaitable[Response]]:
        method, body_type = _OPERATIONS[name]

        async def run_operation(request: Request) -> Response:
            arguments = msgspec.structs.asdict(msgspec.json.decode(await request.body(), type=body_type))
            focus = await run_in_threadpool(method, get_session(request), **arguments)
            return await run_in_threadpool(get_state, request, focus)

        return run_operation

    def report_error(request: Request, error: Exception) -> Response:
        return PlainTextResponse(format_message(str(error)).encode(errors="replace"), 400)

    session_routes = [
        Route("/state", get_state),
        Route("/frames/{index:int}", get_image),
        Route("/frames/{index:int}/spectrum", get_spectrum),
        *(Route(f"/{name}", create_endpoint(name), methods=["POST"]) for name in _OPERATIONS),
    ]
    routes = [
        Route("/api/videos", list_videos),
        Route("/api/videos/{index:int}/open", open_video, methods=["POST"]),
        Mount("/api/sessions/{session_id:int}", routes=session_routes),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    return Starlette(
        routes=[Mount(f"/{token}", routes=routes)],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=_ALLOWED_HOSTS, www_redirect=False),
            Middleware(_TokenMiddleware, token=token),
        ],
        exception_handlers=dict.fromkeys((InputError, OSError, msgspec.MsgspecError), report_error),
    )


def _encode_text(content: dict[str, Any]) -> Response:
    """Returns `content` as JSON. Unlike msgspec, `json` accepts file names that are not UTF-8."""
    return Response(json.dumps(content, default=msgspec.structs.astuple), media_type="application/json")


class _TokenMiddleware:
    """Requires `token` as the first path segment. Unlike a cookie, a path is not sent to other ports of localhost."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        segment = scope["path"].removeprefix("/").partition("/")[0]
        refusal = PlainTextResponse("The token is wrong or outdated. Open the address that mmft annotate printed.", 403)
        is_authorised = secrets.compare_digest(segment.encode(errors="replace"), self._token)
        await (self._app if is_authorised else refusal)(scope, receive, send_with_headers)
