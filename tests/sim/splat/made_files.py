"""Random scenes, and files of them: by gsplat's and gsply's writers where possible, or else by hand."""

import gzip
import io
import json
import struct
import zipfile

import numpy as np
import zstandard
from PIL import Image
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from scipy.special import logit

from proctor.sim.splat.gaussians import Gaussians

_ARRAYS = ("means", "quats", "scales", "opacities", "sh")


def random_scene(count=600, degree=0, seed=0, spread=1.0, log_scales=(-4.5, -1.5)):
    rng = np.random.default_rng(seed)
    quats = rng.normal(size=(count, 4))
    arrays = (
        rng.uniform(-spread, spread, (count, 3)),
        quats / np.linalg.norm(quats, axis=1, keepdims=True),
        np.exp(rng.uniform(*log_scales, (count, 3))),
        rng.uniform(0.05, 0.98, count),
        rng.uniform(-0.9, 0.9, (count, (degree + 1) ** 2, 3)),
    )
    return Gaussians(*(array.astype(np.float32) for array in arrays))


def assert_same_scene(read, made, tolerance):
    """Rows may come in any order, and a quaternion with either sign."""
    assert len(read) == len(made)
    rows = KDTree(read.means).query(made.means)[1]
    quats = read.quats[rows] * np.sign((read.quats[rows] * made.quats).sum(axis=1, keepdims=True))
    np.testing.assert_allclose(read.means[rows], made.means, atol=tolerance / 10)
    np.testing.assert_allclose(quats, made.quats, atol=tolerance)
    np.testing.assert_allclose(read.scales[rows], made.scales, rtol=tolerance, atol=tolerance / 1000)
    np.testing.assert_allclose(read.opacities[rows], made.opacities, atol=tolerance / 5)
    np.testing.assert_allclose(read.sh[rows], made.sh, atol=tolerance)


def _raw(scene):
    arrays = scene.means, np.log(scene.scales), scene.quats, logit(scene.opacities)
    return [np.ascontiguousarray(array) for array in (*arrays, scene.sh[:, :1], scene.sh[:, 1:])]


def by_gsplat(scene, kind):
    import gsplat
    import torch

    return gsplat.export_splats(*map(torch.from_numpy, _raw(scene)), format=kind)


def by_gsply_spz(scene, path, version):
    """gsply leaves the axes as they are."""
    import gsply_cpp

    *geometry, first, higher = _raw(scene)
    gsply_cpp.write_spz(str(path), *geometry, first[:, 0], higher if higher.size else None, version=version)
    return path


def ply_columns(scene):
    means, log_scales, quats, logits, first, higher = _raw(scene)
    groups = {"f_dc": first[:, 0], "scale": log_scales, "rot": quats}
    groups["f_rest"] = higher.swapaxes(1, 2).reshape(len(scene), -1)
    numbered = {f"{name}_{n}": column for name, group in groups.items() for n, column in enumerate(group.T)}
    return dict(zip("xyz", means.T, strict=True)) | {"opacity": logits} | numbered


def ply(columns, encoding="binary_little_endian", extra="", newline="\n"):
    names = {"float32": "float", "float64": "double", "uint8": "uchar"}
    rows = np.rec.fromarrays(list(columns.values()), names=list(columns))
    lines = ["ply", f"format {encoding} 1.0", f"element vertex {len(rows)}"]
    lines += [f"property {names[column.dtype.name]} {name}" for name, column in columns.items()]
    header = newline.join([*lines, *extra.splitlines(), "end_header", ""]).encode()
    if encoding == "ascii":
        return header + "".join(" ".join(map(str, row)) + newline for row in rows.tolist()).encode()
    return header + rows.astype(rows.dtype.newbyteorder(">" if "big" in encoding else "<")).tobytes()


def _bytes(values):
    return np.round(values).clip(0, 255).astype(np.uint8)


def _smallest_three(quats):
    place = abs(quats).argmax(axis=1)
    quats = quats * np.sign(np.take_along_axis(quats, place[:, None], 1))
    return place, quats[np.arange(4) != place[:, None]].reshape(-1, 3) * 2**0.5


def spz(scene, version, flags=0, extensions=b"", count=None):
    xyzw = np.roll(scene.quats, -1, axis=1)
    place, three = _smallest_three(xyzw)
    fields = np.round(abs(three) * 511).astype(int) + 512 * (three < 0)
    rotations = (place << 30 | fields @ [1 << 20, 1 << 10, 1]).astype("<u4")
    parts = [
        np.round(scene.means * 4096).astype("<i4").view(np.uint8).reshape(-1, 4)[:, :3],
        _bytes(scene.opacities * 255),
        _bytes((scene.sh[:, 0] * 0.15 + 0.5) * 255),
        _bytes((np.log(scene.scales) + 10) * 16),
        _bytes((xyzw[:, :3] * np.sign(xyzw[:, 3:]) + 1) * 127.5) if version == 2 else rotations,
        _bytes(scene.sh[:, 1:] * 128 + 128),
    ]
    parts = [part.tobytes() for part in parts if part.size]
    header = b"NGSP" + struct.pack("<IIBBB", version, count or len(scene), scene.sh_degree, 12, flags)
    if version < 4:
        return gzip.compress(header + b"\0" + b"".join(parts) + extensions)
    packed = [zstandard.compress(part) for part in parts]
    table = b"".join(struct.pack("<QQ", len(a), len(b)) for a, b in zip(packed, parts, strict=True))
    return (
        header
        + struct.pack("<BI12x", len(parts), 32 + len(extensions))
        + extensions
        + table
        + b"".join(packed)
    )


def webp(pixels, width=32):
    rgba = np.full((-(-len(pixels) // width) * width, 4), 255, np.uint8)
    rgba[: len(pixels), : pixels.shape[1]] = pixels
    file = io.BytesIO()
    Image.fromarray(rgba.reshape(-1, width, 4)).save(file, "WEBP", lossless=True, exact=True, method=0)
    return file.getvalue()


def sog_members(scene, **changes):
    logs = np.sign(scene.means) * np.log1p(abs(scene.means))
    fixed = np.round((logs + 1) / 2 * 65535).astype(int)
    place, three = _smallest_three(scene.quats)
    codebook, count = np.linspace(-1, 1, 256).tolist(), len(scene)
    images = {
        "means_l": webp(fixed & 255),
        "means_u": webp(fixed >> 8),
        "quats": webp(np.c_[_bytes((three + 1) * 127.5), 252 + place]),
        "scales": webp(_bytes((np.log(scene.scales) + 5) / 4 * 255)),
        "sh0": webp(_bytes(np.c_[(scene.sh[:, 0] + 1) * 127.5, scene.opacities * 255])),
    }
    meta = {
        "version": 2,
        "count": count,
        "means": {"mins": [-1] * 3, "maxs": [1] * 3, "files": ["means_l.webp", "means_u.webp"]},
        "quats": {"files": ["quats.webp"]},
        "scales": {"codebook": np.linspace(-5, -1, 256).tolist(), "files": ["scales.webp"]},
        "sh0": {"codebook": codebook, "files": ["sh0.webp"]},
    }
    if higher := scene.sh.shape[1] - 1:
        images["palette"] = webp(_bytes((scene.sh[:, 1:].reshape(-1, 3) + 1) * 127.5), 64 * higher)
        images["labels"] = webp(np.c_[np.arange(count) & 255, np.arange(count) >> 8])
        files = ["palette.webp", "labels.webp"]
        meta["shN"] = {"count": count, "bands": scene.sh_degree, "codebook": codebook, "files": files}
    members = {f"{name}.webp": image for name, image in images.items()}
    return members | {"meta.json": json.dumps(meta | changes).encode()}


def sog_3_members(scene, **changes):
    """As `sog_members`, but with rotations, opacities and labels as version 3 encodes them."""
    members = sog_members(scene, version=3, **changes)
    turns = Rotation.from_quat(scene.quats, scalar_first=True).as_rotvec() / np.pi
    first = np.c_[(scene.sh[:, 0] + 1) * 127.5, 204 * np.sqrt(scene.opacities)]
    members |= {"quats.webp": webp(_bytes(turns * 127 + 128)), "sh0.webp": webp(_bytes(first))}
    if scene.sh_degree:
        members["labels.webp"] = webp(np.arange(len(scene))[:, None] >> [0, 8, 16] & 255)
    return members


def streamed_sog(folder, levels, leaves=2, **changes):
    """Writes a scene for each level, cut along x into one chunk for each leaf."""
    names, lods = [], [{} for _ in range(leaves)]
    for level, scene in enumerate(levels):
        for leaf, rows in enumerate(np.array_split(scene.means[:, 0].argsort(), leaves)):
            lods[leaf][level] = {"file": len(names), "offset": 0, "count": len(rows)}
            names.append(f"{level}_{leaf}/meta.json")
            unzipped(sog_members(rows_of(scene, rows)), folder / f"{level}_{leaf}")
    tree = {"lods": lods[0]}
    for leaf in lods[1:]:
        tree = {"children": [tree, {"lods": leaf}]}
    index = {"lodLevels": len(levels), "environment": None, "filenames": names, "tree": tree}
    (folder / "lod-meta.json").write_text(json.dumps(index | changes))
    return folder


def rows_of(scene, rows):
    return Gaussians(*(getattr(scene, name)[rows] for name in _ARRAYS))


def joined(*scenes):
    return Gaussians(*(np.concatenate([getattr(scene, name) for scene in scenes]) for name in _ARRAYS))


def unzipped(members, folder):
    folder.mkdir(parents=True)
    for name, content in members.items():
        (folder / name).write_bytes(content)


def zipped(members, folder=""):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(folder + name, content)
    return file.getvalue()
