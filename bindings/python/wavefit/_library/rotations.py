"""Quaternions and rigid transforms. They are dataclasses, so they work on the host, in kernels and in arrays alike."""

from dataclasses import dataclass, field
from typing import Any

from .._dtypes import f32
from .._errors import ArgumentError
from .._values import functions as f
from .._values.matrix import Matrix, MatrixType, Vector
from .._values.scalar import describe, is_number
from .._values.trace import in_place

_Position: Any = MatrixType(f32, (3,))


def _require_factor(value: Any) -> None:
    if not is_number(value):
        raise ArgumentError(f"a quaternion cannot be multiplied by {describe(value)}; `rotate` turns a vector")


@in_place
@dataclass(frozen=True)
class Quaternion:
    """`w + x i + y j + z k`, with `w` last as in SciPy. `*` is Hamilton's product, so `a * b` turns by `b` first.

    With no arguments it is the identity. Rotating takes one of unit length.
    """

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    w: float = 1.0

    @staticmethod
    def from_axis_angle(axis: Any, angle: Any) -> "Quaternion":
        """The turn by an angle in radians about an axis of any length but zero."""
        x, y, z = f.normalized(axis) * f.sin(angle / 2)
        return Quaternion(x, y, z, f.cos(angle / 2))

    @staticmethod
    def from_rotation_vector(vector: Any) -> "Quaternion":
        """The turn about a vector by its length."""
        own = Vector(vector[0], vector[1], vector[2])
        angle = own.norm()
        x, y, z = own * (f.sin(angle / 2) / angle if angle > 0 else 0.5)
        return Quaternion(x, y, z, f.cos(angle / 2))

    @staticmethod
    def from_matrix(m: Any) -> "Quaternion":
        """That of a rotation matrix. It starts from the largest component, so that no division loses digits."""
        trace = m[0, 0] + m[1, 1] + m[2, 2]
        xy, xz, yz = m[0, 1] + m[1, 0], m[0, 2] + m[2, 0], m[1, 2] + m[2, 1]
        wx, wy, wz = m[2, 1] - m[1, 2], m[0, 2] - m[2, 0], m[1, 0] - m[0, 1]
        if trace >= max(m[0, 0], m[1, 1], m[2, 2]):
            own = Quaternion(wx, wy, wz, 1 + trace)
        elif m[0, 0] >= max(m[1, 1], m[2, 2]):
            own = Quaternion(1 + 2 * m[0, 0] - trace, xy, xz, wx)
        elif m[1, 1] >= m[2, 2]:
            own = Quaternion(xy, 1 + 2 * m[1, 1] - trace, yz, wy)
        else:
            own = Quaternion(xz, yz, 1 + 2 * m[2, 2] - trace, wz)
        return own.normalized()

    @property
    def vector(self) -> Any:
        """`x`, `y` and `z`."""
        return Vector(self.x, self.y, self.z)

    def __add__(self, other: "Quaternion") -> "Quaternion":
        return Quaternion(self.x + other.x, self.y + other.y, self.z + other.z, self.w + other.w)

    def __sub__(self, other: "Quaternion") -> "Quaternion":
        return self + -other

    def __neg__(self) -> "Quaternion":
        return self * -1

    def __mul__(self, other: Any) -> "Quaternion":
        if not isinstance(other, Quaternion):
            _require_factor(other)
            return Quaternion(self.x * other, self.y * other, self.z * other, self.w * other)
        x, y, z = other.vector * self.w + self.vector * other.w + self.vector.cross(other.vector)
        return Quaternion(x, y, z, self.w * other.w - self.vector.dot(other.vector))

    def __rmul__(self, factor: Any) -> "Quaternion":
        return self * factor

    def __truediv__(self, divisor: Any) -> "Quaternion":
        return self * (1 / divisor)

    def dot(self, other: "Quaternion") -> Any:
        """The sum of the products of the four components."""
        return self.vector.dot(other.vector) + self.w * other.w

    def norm(self) -> Any:
        """Its length."""
        return f.sqrt(self.dot(self))

    def normalized(self) -> "Quaternion":
        """Itself over its length."""
        return self / self.norm()

    def conjugate(self) -> "Quaternion":
        """With the vector negated, which for unit length is the opposite turn."""
        return Quaternion(-self.x, -self.y, -self.z, self.w)

    def inverse(self) -> "Quaternion":
        """What gives the identity when it is multiplied by it."""
        return self.conjugate() / self.dot(self)

    def rotate(self, vector: Any) -> Any:
        """A vector, turned."""
        twice = 2 * self.vector.cross(vector)
        return self.w * twice + self.vector.cross(twice) + vector

    def as_matrix(self) -> Any:
        """The rotation matrix."""
        x, y, z, w = self.x, self.y, self.z, self.w
        return Matrix(
            [
                [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
                [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
                [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
            ]
        )

    def as_rotation_vector(self) -> Any:
        """Its axis, times its angle from 0 to pi."""
        sine = self.vector.norm()
        factor = 2 * f.atan2(sine, abs(self.w)) / sine if sine > 0 else 2.0
        return self.vector * f.copysign(factor, self.w)

    def slerp(self, other: "Quaternion", fraction: Any) -> "Quaternion":
        """A part of the shorter way to another, at an even pace."""
        return self * Quaternion.from_rotation_vector((self.conjugate() * other).as_rotation_vector() * fraction)


@in_place
@dataclass(frozen=True)
class Transform:
    """A rotation, and then a shift by `position`. `a * b` applies `b` first. With no arguments it is the identity."""

    position: _Position = field(default_factory=lambda: Vector(0.0, 0.0, 0.0))
    rotation: Quaternion = Quaternion()

    def __mul__(self, other: "Transform") -> "Transform":
        return Transform(self.apply(other.position), self.rotation * other.rotation)

    def apply(self, point: Any) -> Any:
        """A point, turned and shifted. `rotation.rotate` is for a direction."""
        return self.rotation.rotate(point) + self.position

    def inverse(self) -> "Transform":
        """The one that undoes it."""
        back = self.rotation.conjugate()
        return Transform(-back.rotate(self.position), back)

    def as_matrix(self) -> Any:
        """The 4 x 4 matrix, for homogeneous columns."""
        rows = [[*row, shift] for row, shift in zip(self.rotation.as_matrix(), self.position)]
        return Matrix([*rows, [0.0, 0.0, 0.0, 1.0]])
