"""Simulated frames of a painting, with the true place of each."""

import numpy as np
from scipy import ndimage


def painting(shape, seed=0, bands=1):
    """(bands, y, x) from about 0.1 to 0.9, with detail of every size, as pictures have."""
    rng = np.random.default_rng(seed)
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(shape[1]), np.fft.fftfreq(shape[0])))
    noise = np.fft.rfft2(rng.standard_normal((bands, *shape), np.float32))
    field = np.fft.irfft2(noise * np.exp(-8 * frequency**2) / (frequency + 0.01), shape)
    return (0.5 + 0.4 * np.tanh(field / field.std() / 1.5)).astype(np.float32)


def places(columns, rows, shape, overlap=0.15, error=2.0, degrees=0.0, seed=0):
    """For each frame, along the rows, the 3 x 3 matrix from its pixels to the scene's."""
    rng, size = np.random.default_rng(seed), np.array(shape[::-1])
    matrices = []
    for row, column in np.ndindex(rows, columns):
        turn = np.radians(rng.uniform(-degrees, degrees))
        linear = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        corner = 12 + size * (1 - overlap) * (column, row) + rng.uniform(-error, error, 2)
        shift = corner + size / 2 - linear @ size / 2
        matrices.append(np.vstack([np.column_stack([linear, shift]), [0, 0, 1]]))
    return np.array(matrices)


def shoot(scene, matrices, shape, noise=0.003, seed=0):
    """The frames (bands, y, x) that a camera sees of `scene` from each place."""
    rng = np.random.default_rng(seed)
    splines = [ndimage.spline_filter(band, 5, mode="mirror") for band in scene]
    for matrix in matrices:
        linear = matrix[:2, :2]
        offset = linear @ (0.5, 0.5) + matrix[:2, 2] - 0.5
        settings = {"output_shape": shape, "order": 5, "mode": "mirror", "prefilter": False}
        frame = np.array(
            [
                ndimage.affine_transform(band, linear[::-1, ::-1], offset[::-1], **settings)
                for band in splines
            ]
        )
        yield (frame + noise * rng.standard_normal(frame.shape)).astype(np.float32)


def placement_error(found, truth, shape):
    """The worst corner's distance from its true place, once the whole is turned and moved there."""
    corners = np.array([[0, shape[1], 0, shape[1]], [0, 0, shape[0], shape[0]], [1, 1, 1, 1]])
    ours, true = (((1, 1j) @ (np.array(each)[:, :2] @ corners)).ravel() for each in (found, truth))
    ours, true = ours - ours.mean(), true - true.mean()
    turn = np.vdot(ours, true)
    return float(np.abs(ours * turn / abs(turn) - true).max())
