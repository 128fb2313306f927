"""Drawing a scene, on a CPU or with CUDA. Both follow gsplat 1.5.3, and give the same pictures."""

from typing import Literal

from proctor.core.errors import unknown
from proctor.sim.splat.extra import require_splat_extra
from proctor.sim.splat.gaussians import Gaussians
from proctor.sim.splat.rendering.cuda import CudaRenderer, require_cuda
from proctor.sim.splat.rendering.views import RenderedView, Renderer

__all__ = ["Device", "RenderedView", "Renderer", "check_device", "open_renderer"]

type Device = Literal["cpu", "cuda"]


def check_device(device: str) -> None:
    """Raises if the device's packages or hardware are missing. Call it before slow work, such as loading."""
    if device == "cpu":
        require_splat_extra()
    elif device == "cuda":
        require_cuda()
    else:
        raise unknown("device", device, ("cpu", "cuda"))


def open_renderer(gaussians: Gaussians, device: str = "cpu") -> Renderer:
    check_device(device)
    if device == "cuda":
        return CudaRenderer(gaussians)
    from proctor.sim.splat.rendering.cpu import CpuRenderer

    return CpuRenderer(gaussians)
