"""The command that serves sheets and exercises to a class."""

import ipaddress
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from symgen.cli.options import Request, model_options
from symgen.cli.reporting import note
from symgen.runtime.errors import SymgenError, listed

if TYPE_CHECKING:
    from symgen.web.site import Site

_sites: dict[str, "Site"] = {}
"""By request, for the workers that are forked."""


@click.command()
@model_options
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Where to listen. 0.0.0.0 opens it to the network."
)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes any free one.")
@click.option("--public-name", "names", metavar="HOST", multiple=True, help="Its name behind a proxy. Repeatable.")
def serve(request: Request, host: str, port: int, names: tuple[str, ...]) -> None:
    """Serve sheets and a practice page, until Ctrl+C.

    MODEL may be a folder of model files. Students type answers in a browser, and get verdicts and hints. Nothing that
    they send is run or stored.

    \b
      symgen serve poisson
      symgen serve notes --host 0.0.0.0
    """
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise SymgenError("symgen serve needs the extra web. In symgen's folder, run: pip install '.[web]'")
    import uvicorn

    from symgen.web.app import application
    from symgen.web.limits import Limits
    from symgen.web.workers import Workers

    with _bound(host, port) as listener:
        address, port = listener.getsockname()[:2]
        site, limits, is_local = _site(request), Limits(), ipaddress.ip_address(address).is_loopback
        shown = f"[{host}]" if ":" in host else host
        if ipaddress.ip_address(address).is_unspecified:
            shown = socket.gethostname()
        # On loopback it answers only to its own names, so no other site can reach it through the lecturer's browser.
        hosts = (
            [shown.lower(), "localhost", "127.0.0.1", *(name.lower() for name in names)] if is_local or names else ["*"]
        )
        app = application(site, Workers(partial(_judge, request), limits), limits, hosts)
        config = uvicorn.Config(
            app, log_level="error", access_log=False, ws="none", lifespan="on", timeout_graceful_shutdown=2
        )
        listener.listen(config.backlog)
        reach = "this computer only" if is_local else "anyone on the network"
        click.echo(
            f"Serving {len(site.exercises)} exercises at http://{shown}:{port}/ to {reach}. Press Ctrl+C to stop."
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _bound(host: str, port: int) -> socket.socket:
    """Before the models are derived, so that a port in use is reported at once."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise SymgenError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each reply waits 40 ms for an acknowledgement.
    return listener


def _judge(request: Request) -> Callable[[Any], Any]:
    return _site(request).judge


def _site(request: Request) -> "Site":
    if repr(request) not in _sites:
        _sites[repr(request)] = _made(request)
    return _sites[repr(request)]


def _made(request: Request) -> "Site":
    from tqdm import tqdm

    from symgen.cli.course import chapter_of, chapters_of, model_files, reported, whole_of
    from symgen.cli.model_file import ModelFile, read_course
    from symgen.cli.models import load_derivation
    from symgen.sheets.document import Collection, DocumentPart
    from symgen.sheets.options import read_options
    from symgen.sheets.site import INDEX
    from symgen.web.site import Chapter, Site

    site, path, is_plain = Site(), Path(request.model), request == Request(request.model)
    if path.is_dir():
        if not is_plain:
            raise SymgenError("Options such as --what and --fix apply to one model. Leave them out, or name a file.")
        course, broken = read_course(path), list[str]()
        for file in tqdm(model_files(path, ()), "Preparing", unit=" files", leave=False, disable=None):
            with reported(file, broken):
                for chapter in chapters_of([file], course, broken, [INDEX]):
                    site.add(chapter)
        if not site.chapters:
            raise SymgenError(f"{path} has no model file that works. Add a .py file that defines a Family.")
        if broken:
            note(f"Note: {listed(broken)} will not be served.")
        site.publish(whole_of(path, course))
        return site
    if is_plain and path.suffix == ".py" and (models := ModelFile(path, read_course(path.parent))).parts:
        chapter = replace(chapter_of(models), stem="sheet")
    else:
        derivation = load_derivation(request)
        sheet, options = derivation.sheet({})
        part = DocumentPart(sheet, read_options(options))
        chapter = Chapter("sheet", part, [(derivation, part)])
    site.add(chapter)
    site.publish(DocumentPart(Collection(chapter.part.title, ()), chapter.part.options))
    return site
