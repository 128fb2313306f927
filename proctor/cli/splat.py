import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import proctor
from proctor.cli.output import say
from proctor.core.errors import ProctorError

app = typer.Typer(
    help="Look at a Gaussian-splat scene, or make it walkable.", no_args_is_help=True, rich_markup_mode=None
)

# Text, since a Path could not tell the embedded `campus` from a file at `./campus`.
SplatFile = Annotated[
    str, typer.Argument(metavar="FILE", help="A PLY, .splat, SPZ or SOG, or campus[:SEED].")
]
Level = Annotated[
    int | None, typer.Option(metavar="N", help="A streamed SOG's level of detail. By default the finest.")
]


@app.command()
def render(
    file: SplatFile,
    eye: Annotated[str, typer.Option(metavar="X,Y,Z", help="Where the camera is, in the file's own frame.")],
    target: Annotated[str, typer.Option(metavar="X,Y,Z", help="The point in the middle of the picture.")],
    out: Annotated[Path, typer.Option(metavar="PNG", help="Where to save the picture.")],
    up: Annotated[
        str | None, typer.Option(metavar="X,Y,Z", help="The picture's top: 0,-1,0, or 0,0,1 on the campus.")
    ] = None,
    fov_y: Annotated[float, typer.Option(metavar="DEGREES", help="The vertical field of view.")] = 60,
    size: Annotated[str, typer.Option(metavar="WxH", help="In pixels.")] = "640x480",
    device: Annotated[str, typer.Option(metavar="cpu|cuda", help="With cuda, gsplat draws it.")] = "cpu",
    spz_axes: Annotated[
        str, typer.Option(metavar="rub|rdf", help="Give rdf if an SPZ is upside down.")
    ] = "rub",
    level: Level = None,
) -> None:
    """Draw one view of a scene."""
    picture = proctor.render_splat(
        file,
        eye=_point("--eye", eye),
        target=_point("--target", target),
        up=None if up is None else _point("--up", up),
        fov_y=fov_y,
        size=parse_size(size),
        out=out,
        device=device.lower(),
        spz_axes=spz_axes,
        level=level,
    )
    for note in picture.notes:
        say(note)
    say(f"Drew {picture.gaussians:,} Gaussians: {out}")


@app.command()
def prepare(
    file: SplatFile,
    out: Annotated[Path | None, typer.Option(metavar="FOLDER", help="By default NAME.scene, here.")] = None,
    up: Annotated[
        str | None, typer.Option(metavar="X,Y,Z", help="In the file's frame. By default it is estimated.")
    ] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="X,Y", help="A point on the map.")] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="X,Y", help="Another, far from it.")] = None,
    metres: Annotated[
        float | None, typer.Option(metavar="DISTANCE", help="How far apart they really are.")
    ] = None,
    mask: Annotated[
        Path | None, typer.Option(metavar="IMAGE", help="A painted copy of the folder's mask.png.")
    ] = None,
    spz_axes: Annotated[str | None, typer.Option(metavar="rub|rdf", help="As for render.")] = None,
    level: Level = None,
) -> None:
    """Level a scene, find where it can be walked, and draw its map."""
    ends = {"--from": start, "--to": end}
    scene = proctor.prepare_splat(
        file,
        out=out,
        up=None if up is None else _point("--up", up),
        between=[_point(option, text, "X,Y") for option, text in ends.items() if text is not None] or None,
        metres=metres,
        mask=mask,
        spz_axes=spz_axes,
        level=level,
    )
    say(f"Up is {','.join(f'{part:z.4f}' for part in scene.up)}.")
    size = "{:.1f} by {:.1f} m".format(*scene.size_m)
    if scene.metres_per_unit is None:
        say(f"UNSCALED: the figures below guess that it is {size}. Read two points from the map,")
        say("and run this again with --from X,Y --to X,Y --metres DISTANCE.")
    else:
        say(f"One unit is {scene.metres_per_unit:.4g} m, and the map covers {size}.")
    say(f"Walkable: {scene.walkable_m2:,.0f} m², of which {scene.trusted_m2:,.0f} m² is well reconstructed.")
    for note in scene.notes:
        say(note)
    say(f"Check the map: {scene.folder / 'map.png'}")


def _point(option: str, text: str, form: str = "X,Y,Z") -> tuple[float, ...]:
    numbers = text.strip(" ()[]").replace("\N{MINUS SIGN}", "-")
    with suppress(ValueError):
        point = tuple(map(float, numbers.split("," if "," in numbers else None)))
        if len(point) == len(form.split(",")):
            return point
    count, example = ("two", "0,-1.5") if form == "X,Y" else ("three", "0,-1.5,2")
    raise ProctorError(f"{option} is {text!r}. Give {count} numbers as {form}, such as {example}.")


def parse_size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"\s*(\d{1,9})\s*[xX,\N{MULTIPLICATION SIGN}]\s*(\d{1,9})\s*", text)):
        raise ProctorError(f"--size is {text!r}. Give the width and height in pixels, such as 640x480.")
    return int(sides[1]), int(sides[2])
