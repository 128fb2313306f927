"""The manual's links lead somewhere, and it leaves out nothing that is public."""

import re
import tomllib
from fnmatch import fnmatch
from urllib.parse import urlsplit

import pytest
from typer.main import get_command

import proctor
from proctor import sdk
from proctor.api.cityarena.options import Options, flags
from proctor.cli import app
from proctor.core import registry
from tests.docs.pages import PAGES, ROOT, anchors, blocks, links

MANUAL = "\n".join(page.read_text() for page in PAGES.values())


def commands(command, *path):
    if not hasattr(command, "commands"):
        return {path: command}
    return {k: v for name, each in command.commands.items() for k, v in commands(each, *path, name).items()}


def files_linked(page):
    return {(page.parent / urlsplit(link).path).resolve() for link in links(page)}


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_anchors_and_images_exist(page):
    for link in map(urlsplit, links(page)):
        if not link.scheme:
            target = page.parent / link.path if link.path else page
            assert target.exists(), link.path
            assert not link.fragment or link.fragment in anchors(target), link.geturl()


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_no_command_hides_in_a_block_that_is_not_run(page):
    for block in blocks(page):
        assert block.commands or not re.search(r"^(\$ )?proctor ", block.text, re.MULTILINE), block.text


def test_the_readme_lists_every_page_and_every_image_is_shown():
    assert set(PAGES.values()) - files_linked(PAGES["README"]) == {PAGES["README"]}
    assert set((ROOT / "docs/images").iterdir()) <= set().union(*map(files_linked, PAGES.values()))


def test_every_command_and_flag_is_documented():
    for path, command in commands(get_command(app)).items():
        name = " ".join(["proctor", *path])
        pages = "".join(text for page in PAGES.values() if name in (text := page.read_text()))
        assert pages, name
        for flag in (flag for parameter in command.params for flag in parameter.opts if flag[0] == "-"):
            assert re.search(rf"{flag}(?![\w-])", pages), f"{name} {flag}"


def test_every_flag_of_the_city_runner_is_documented_alone_or_in_its_group():
    documented = re.findall(r"--[\w*-]+", PAGES["cityarena-run"].read_text())
    for flag in (f"--{name.replace('_', '-')}" for name in flags(Options)):
        assert any(fnmatch(flag, pattern) for pattern in documented), flag


def test_every_public_name_is_in_the_api_reference():
    documented = set(re.findall(r"`(?:proctor\.)?(\w+)[`(]", PAGES["api"].read_text()))
    assert {*proctor.__all__, *sdk.__all__} <= documented


def test_every_built_in_name_and_extra_is_documented():
    for group in ("protocol", "rig", "policy", "recipe"):
        for name, file in registry.registered(group).items():
            assert not file.is_relative_to(ROOT / "proctor") or re.search(f"`{name}[`:]", MANUAL), name
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(re.findall(r"^\| `(\w+)` \|", PAGES["install"].read_text(), re.MULTILINE)) == set(extras)
