"""Optional packages, and the command that adds them to the running installation."""

import json
import shlex
import sys
from importlib.metadata import distribution
from importlib.util import find_spec
from urllib.parse import urlsplit
from urllib.request import url2pathname

from proctor.core.errors import ProctorError


def require(extra: str, *modules: str, otherwise: str = "") -> None:
    """Refuse unless the modules are installed.

    It imports nothing, so it is quick enough to call before slow work. `otherwise` tells the user how to do
    without them.
    """
    for module in modules:
        # Looking for `a.b` is an error where there is no `a`.
        if not (find_spec(module.partition(".")[0]) and find_spec(module)):
            raise missing(extra, module, otherwise)


def missing(extra: str, what: str, otherwise: str = "") -> ProctorError:
    return ProctorError(f"{what} is not installed. Run `{install_command(extra)}`. {otherwise}".strip())


def install_command(extra: str) -> str:
    """The command that installs an extra. It names Proctor's source, since Proctor is in no registry."""
    installed = distribution("proctor")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    by_uv = (installed.read_text("INSTALLER") or "").strip() == "uv"
    url, wanted = origin.get("url", ""), f"proctor[{extra}]"
    if origin.get("dir_info", {}).get("editable"):
        folder = url2pathname(urlsplit(url).path)
        if sys.prefix == f"{folder}/.venv":
            return shlex.join(["make", "-C", folder, "setup"])
        requirement = ["--editable", f"{folder}[{extra}]"]
    elif commit := origin.get("vcs_info", {}).get("commit_id"):
        # The pip that comes with Python 3.12 refuses a git URL that has no host.
        hosted = url if by_uv else url.replace("file:///", "file://localhost/")
        requirement = [f"{wanted} @ git+{hosted}@{commit}"]
    else:
        requirement = [f"{wanted} @ {url}" if url else f"{wanted}=={installed.version}"]
    pip = [sys.executable, "-m", "pip", "install"]
    return shlex.join(
        [*(["uv", "pip", "install", "--python", sys.executable] if by_uv else pip), *requirement]
    )
