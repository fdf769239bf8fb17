"""The server's routes. Every page is made before it starts, so a request never names a file."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from symgen.web.feedback import Submission
from symgen.web.limits import Admission, Limits, Refusal
from symgen.web.site import Site
from symgen.web.workers import Workers

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; font-src 'self'; "
    "style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_BYTES_A_CHARACTER = 12
"""At most, in JSON."""


def application(site: Site, workers: Workers, limits: Limits, hosts: Sequence[str]) -> Starlette:
    """`hosts` are the names by which it may be reached."""
    admission = Admission(limits)

    async def page(request: Request) -> Response:
        if (found := site.files.get(request.path_params["name"] or "index.html")) is None:
            return PlainTextResponse("There is no such page.", 404, HEADERS)
        headers = HEADERS | {"ETag": found.tag, "Cache-Control": "no-cache"}
        if request.headers.get("If-None-Match") == found.tag:
            return Response(None, 304, headers)
        return Response(found.content, 200, headers, found.kind)

    def exercise_named(name: object) -> Any:
        if not isinstance(name, str) or name not in site.exercises:
            raise Refusal(404, "This server has no such exercise. Reload the page.")
        return site.exercises[name]

    async def hint(request: Request) -> Response:
        hints = exercise_named(request.query_params.get("exercise")).hints
        by_count = {str(count): hints[:count] for count in range(len(hints) + 1)}
        if (shown := by_count.get(request.query_params.get("count", ""))) is None:
            raise Refusal(404, f"This exercise has {len(hints)} hints.")
        return JSONResponse({"hints": shown}, headers=HEADERS)

    async def check(request: Request) -> Response:
        match await _json_in(request, limits):
            case {"exercise": name, "answer": str(answer), "student": str(student), **flags} if len(student) <= 64:
                exercise_named(name)
            case _:
                raise Refusal(400, "Send JSON with the texts exercise, answer and student.")
        if len(answer) > limits.characters:
            raise _too_long(limits)
        answer = answer.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair.
        submission = Submission(name, answer, flags.get("working") is True, flags.get("revealed") is True)
        with admission.of(request.client.host if request.client else "", student):
            return JSONResponse(await workers.do(submission), headers=HEADERS)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        try:
            await workers.start()
            yield
        finally:
            workers.stop()

    return Starlette(
        routes=[Route("/check", check, methods=["POST"]), Route("/hint", hint), Route("/{name:path}", page)],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False),
            Middleware(GZipMiddleware, minimum_size=4000, compresslevel=3),
        ],
        exception_handlers={Refusal: _refused},
        lifespan=lifespan,
    )


async def _json_in(request: Request, limits: Limits) -> Any:
    # Another site's form cannot send this type.
    if request.headers.get("Content-Type", "").partition(";")[0].strip() != "application/json":
        raise Refusal(415, "Send the answer as application/json.")
    body = b""
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > _BYTES_A_CHARACTER * limits.characters + 1000:
                raise _too_long(limits)
        return json.loads(body)
    except (ValueError, RecursionError, ClientDisconnect):
        return None


def _too_long(limits: Limits) -> Refusal:
    return Refusal(413, f"This is longer than {limits.characters:,} characters. Send less at a time.")


async def _refused(_: Request, refusal: Any) -> Response:
    wait = {"Retry-After": str(refusal.wait)} if refusal.wait else {}
    return JSONResponse({"refusal": str(refusal)}, refusal.status, HEADERS | wait)
