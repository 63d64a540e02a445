"""The demagnetising field, as a convolution with the demagnetising tensor."""

import fourier
import newell
import numpy as np

import wavefit as wf


class Demagnetising:
    """Computes `field`, over mu0 Msat, from `m`. Both are arrays of vectors with the axes z, y and x."""

    def __init__(self, m: wf.Array, tensor: newell.Field) -> None:
        padded = [1 << (2 * n - 2).bit_length() for n in m.shape[:3]]
        padded[2] = max(padded[2], 2)
        self.field = wf.zeros(m.shape[:3], wf.vec3)
        self.spectrum = wf.array(_spectrum(tensor, padded), wf.f32)

        # The axes of a transform's arrays are the part, the component, z, y and x.
        source, result = (vectors.transpose(3, 0, 1, 2)[None] for vectors in (m, self.field))
        self.forward: list[fourier.Pass] = []
        self.backward: list[fourier.Pass] = []
        for axis in (4, 3, 2):
            if (length := padded[axis - 2]) > 1:
                shape = [2, *source.shape[1:]]
                shape[axis] = self.spectrum.shape[axis - 1]
                transformed = wf.empty(shape)
                self.forward += fourier.plan(source, transformed, axis, length, -1)
                self.backward = fourier.plan(transformed, result, axis, length, 1) + self.backward
                source = result = transformed
        self.transformed = source

    @wf.func
    def update(self) -> None:
        for step in self.forward:
            fourier.run(step)
        for z, y, x in wf.parallel(self.spectrum.shape[1:]):
            xx, yy, zz, xy, xz, yz = self.spectrum[:, z, y, x]
            tensor = wf.Matrix([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])
            for part in range(2):
                self.transformed[part, :, z, y, x] = tensor @ self.transformed[part, :, z, y, x]
        for step in self.backward:
            fourier.run(step)


def _spectrum(tensor: newell.Field, padded: list[int]) -> newell.Field:
    """The transform of minus the tensor. It is real, since each entry is even or odd along two axes."""
    tensor = tensor.transpose(0, 3, 2, 1)
    wrapped = np.zeros((len(tensor), *padded))
    offsets = [np.arange(length) - length // 2 for length in tensor.shape[1:]]
    wrapped[(slice(None), *np.ix_(*offsets))] = -tensor
    spectrum = np.fft.rfftn(wrapped, axes=(1, 2, 3)).real / np.prod(padded)
    # The data are real, so the frequencies along x that are left out would add as much again to the real part.
    spectrum[..., 1:-1] *= 2
    return spectrum
