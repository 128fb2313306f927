"""What console/static/table asks for."""

from fastapi import APIRouter, Depends, Response

from proctor.console.channel import Channel
from proctor.console.jpeg import as_jpeg
from proctor.console.json_text import PageResponse
from proctor.console.table.printing import Paper, mat_pdf
from proctor.console.table.set_up import SetUpTable
from proctor.core.footprints import Point
from proctor.core.values import Frozen


class _Registration(Frozen):
    clicks_px: tuple[Point, Point, Point, Point] | None


class _Replacement(Frozen):
    showing: int


def table_router(table: SetUpTable, channel: Channel) -> APIRouter:
    router = APIRouter(prefix="/table")
    in_control = [Depends(channel.refuse_a_watcher)]

    @router.get("/state")
    def state() -> PageResponse:
        return PageResponse(table.state())

    @router.get("/picture")
    def picture() -> Response:
        pixels = table.picture()
        if pixels is None:
            return Response(status_code=204)
        return Response(as_jpeg(pixels, quality=85), media_type="image/jpeg")

    @router.post("/registration", dependencies=in_control)
    def register(registration: _Registration) -> PageResponse:
        table.register(registration.clicks_px)
        return PageResponse(table.state())

    @router.post("/photograph", dependencies=in_control)
    def replace_photograph(replacement: _Replacement) -> PageResponse:
        table.replace_photograph(replacement.showing)
        return PageResponse(table.state())

    @router.get("/mat-{paper}.pdf")
    def mat(paper: Paper) -> Response:
        return Response(mat_pdf(paper), media_type="application/pdf")

    return router
