"""gsplat's rasteriser, on an NVIDIA GPU."""

import os
import shutil
import sysconfig
import threading
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from proctor.core.errors import ProctorError
from proctor.core.utils.extras import require
from proctor.sim.splat.camera import PinholeCamera
from proctor.sim.splat.gaussians import Gaussians
from proctor.sim.splat.rendering.views import BLACK, Colour, RenderedView

_OR_CPU = "Or use the device cpu, which needs no GPU."


def require_cuda() -> None:
    """Raises if gsplat cannot run. gsplat would fail only at its first picture, with an unclear error."""
    require("gsplat", "gsplat", "torch", otherwise=_OR_CPU)
    import torch

    if not torch.cuda.is_available():
        raise ProctorError(f"PyTorch finds no NVIDIA GPU. Check the driver with `nvidia-smi`. {_OR_CPU}")
    # gsplat.csrc is the prebuilt library. The wheel from PyPI does not have it.
    if not find_spec("gsplat.csrc") and (missing := _missing_build_tools()):
        raise ProctorError(
            f"gsplat compiles itself on first use, and cannot find {' or '.join(missing)}. Install the CUDA "
            f"{torch.version.cuda} toolkit, a C++ compiler and ninja, and set CUDA_HOME. {_OR_CPU}"
        )


def _missing_build_tools() -> list[str]:
    from torch.utils import cpp_extension

    # pip puts ninja beside this Python, where PyTorch looks only if the environment is activated.
    if not shutil.which("ninja"):
        os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")
    home = cpp_extension.CUDA_HOME
    found = {
        "nvcc": home and (Path(home, "bin", "nvcc").is_file() or shutil.which("nvcc")),
        "a C++ compiler": shutil.which(cpp_extension.get_cxx_compiler()),
        "ninja": shutil.which("ninja"),
    }
    return [tool for tool, present in found.items() if not present]


class CudaRenderer:
    """A `Renderer` that runs gsplat on an NVIDIA GPU."""

    def __init__(self, gaussians: Gaussians, torch_device: str = "cuda") -> None:
        self._device = torch_device
        self._sh_degree, self._antialiased = gaussians.sh_degree, gaussians.antialiased
        # gsplat works in float32, so a scene far from the origin is first brought to it.
        self._origin = np.median(gaussians.means, axis=0).round() if len(gaussians) else np.zeros(3)
        means = gaussians.means - self._origin
        arrays = means, gaussians.quats, gaussians.scales, gaussians.opacities, gaussians.sh
        self._scene = [self._tensor(array) for array in arrays]
        self._one_at_a_time = threading.Lock()

    def render(
        self, cameras: Sequence[PinholeCamera], background: Colour = BLACK, *, tolerance: float = 0
    ) -> list[RenderedView]:
        # One camera at a time, since gsplat's memory grows with cameras times Gaussians.
        with self._one_at_a_time:
            return [self._render(camera, background) for camera in cameras]

    def _render(self, camera: PinholeCamera, background: Colour) -> RenderedView:
        import gsplat

        world_to_camera = np.eye(4)
        world_to_camera[:3] = np.column_stack(
            [camera.rotation, camera.rotation @ (self._origin - camera.eye)]
        )
        focal = camera.focal_px
        intrinsics = [[focal, 0, camera.width / 2], [0, focal, camera.height / 2], [0, 0, 1]]
        channels, alpha, _ = gsplat.rasterization(
            *self._scene,
            viewmats=self._tensor([world_to_camera]),
            Ks=self._tensor([intrinsics]),
            width=camera.width,
            height=camera.height,
            near_plane=camera.near,
            far_plane=camera.far,
            sh_degree=self._sh_degree,
            packed=False,  # Packed, a background fails an assertion about its shape.
            backgrounds=self._tensor([background]),
            render_mode="RGB+ED",
            rasterize_mode="antialiased" if self._antialiased else "classic",
            camera_model="ortho" if camera.orthographic else "pinhole",
        )
        image = channels[0].cpu().numpy()
        return RenderedView(image[..., :3], alpha[0, ..., 0].cpu().numpy(), image[..., 3])

    def _tensor(self, values: Any) -> Any:
        import torch

        return torch.from_numpy(np.array(values, np.float32, order="C")).to(self._device)
