"""gsplat's own `rasterization`, with its torch functions and plain blending in place of its CUDA kernels."""

from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from proctor.sim.splat.rendering.cuda import CudaRenderer


def reference_views(scene, cameras, background=(0, 0, 0)):
    import torch
    from gsplat import rendering
    from gsplat.cuda import _torch_impl, _wrapper

    projected = SimpleNamespace()

    def project(
        means, covars, quats, scales, *camera, packed, radius_clip, sparse_grad, opacities, **options
    ):
        covars, _ = _torch_impl._quat_scale_to_covar_preci(quats.double(), scales.double(), True, False)
        views, intrinsics, width, height = camera
        results = _torch_impl._fully_fused_projection(
            means.double(), covars, views.double(), intrinsics.double(), width, height, **options
        )
        projected.radii, projected.depths = results[0][0].numpy(), results[2][0].float().numpy()
        return results

    def blend(centres, conics, colours, opacities, backgrounds, masks, width, height, *_):
        splats = [tensor[0].numpy() for tensor in (centres, conics, colours, opacities)]
        image, clear = _blend(*splats, projected.radii, projected.depths, width, height)
        image += clear[..., None] * backgrounds[0].numpy()
        return torch.from_numpy(image[None]), torch.from_numpy(1 - clear[None, ..., None])

    with (
        patch.multiple(
            rendering,
            fully_fused_projection=project,
            spherical_harmonics=lambda *given, masks: _torch_impl._spherical_harmonics(*given),
            isect_tiles=lambda *_, **__: (None, None, torch.zeros(0)),
            isect_offset_encode=lambda _, images, across, down: torch.zeros(images, down, across),
        ),
        patch.object(_wrapper._RasterizeToPixels, "apply", blend),
    ):
        return CudaRenderer(scene, torch_device="cpu").render(cameras, background)


def _blend(centres, conics, colours, opacities, radii, depths, width, height):
    image, clear = np.zeros((height, width, colours.shape[1])), np.ones((height, width))
    finished = np.zeros((height, width), bool)
    ys, xs = np.mgrid[:height, :width] + 0.5
    drawn = np.flatnonzero(radii.all(axis=1))
    for index in drawn[np.argsort(depths[drawn], kind="stable")]:
        (x, y), (a, b, c), (across, down) = centres[index], conics[index], radii[index]
        box = np.s_[max(0, int(y - down)) : int(y + down) + 1, max(0, int(x - across)) : int(x + across) + 1]
        dx, dy = xs[box] - x, ys[box] - y
        alpha = np.minimum(0.999, opacities[index] * np.exp(-(a * dx * dx + c * dy * dy) / 2 - b * dx * dy))
        alpha[alpha < 1 / 255] = 0
        finished[box] |= clear[box] * (1 - alpha) <= 1e-4
        alpha[finished[box]] = 0
        image[box] += (alpha * clear[box])[..., None] * colours[index]
        clear[box] *= 1 - alpha
    return image, clear
