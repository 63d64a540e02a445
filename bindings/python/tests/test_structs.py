"""Arrays of dataclasses and of NumPy's records, and methods that change their struct."""

import copy
import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest

import wavefit as wf


@dataclass
class Spin:
    turns: wf.i16
    axis: wf.vec2


@dataclass
class Particle:
    position: wf.vec3
    mass: wf.f64
    spin: Spin

    def push(self, by):
        self.position += by / self.mass
        if self.mass > 1:
            self.spin.turns += 1
        return self.position.x


def particles(count=3):
    return [Particle(wf.vec3(k, 0, 1), 0.5 + k, Spin(k, wf.vec2(0, k))) for k in range(count)]


def fields(items):
    return [[*own.position, own.mass, own.spin.turns, *own.spin.axis] for own in items]


def by_element(x):
    for i in wf.parallel(len(x)):
        x[i].push(wf.vec3(1, 2, 3))


def by_copy(x):
    for i in wf.parallel(len(x)):
        own = x[i]
        for _ in range(i):
            own.push(wf.vec3(1, 0, 0))
        x[i] = own


def by_field(x):
    for i in wf.parallel(len(x)):
        x[i].spin.axis.y += 2
        x[i].position[1] = x[i].mass


def by_constructor(x):
    for i in wf.parallel(len(x)):
        x[i] = Particle(x[i].position * 2, 7.0, Spin(-i, wf.vec2(1))) if i else x[i]


def by_swapping(x):
    x[0], x[2] = x[2], x[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("function", [by_element, by_copy, by_field, by_constructor, by_swapping])
def test_an_array_of_dataclasses_does_what_a_list_does(device, function):
    ours, theirs = wf.array(particles()), particles()
    wf.kernel(function)(ours)
    function(theirs)
    np.testing.assert_allclose(fields(ours), fields(theirs), rtol=1e-6)


def test_iterations_add_to_one_field(device):
    @wf.kernel
    def gather(x):
        for i in wf.parallel(300):
            x[i % 2].mass += 1
            x[0].position += wf.vec3(1, 0, 2)

    gather(x := wf.zeros(2, Particle))
    assert x.mass.numpy().tolist() == [150, 150] and x[0].position.tolist() == [300, 0, 600]


def test_a_method_whose_update_of_one_field_is_shared_loses_nothing(device):
    @dataclass
    class Bin:
        count: wf.i32

        def add(self, amount):
            self.count += amount

        def add_twice(self, amount):
            for _ in range(2):
                self.add(amount)

    def move(source, to):
        source.count -= 1
        to.add_twice(2)

    @wf.kernel
    def count(bins):
        for i in wf.parallel(1000):
            bins[i % 2].add(3)
            move(bins[min(i, 0)], to=bins[1])

    count(bins := wf.zeros(2, Bin))
    assert bins.count.numpy().tolist() == [500, 5500]


@pytest.mark.parametrize("align", [False, True])
def test_numpys_records_are_changed_in_place(device, align):
    def move(bodies):
        for i in wf.parallel(len(bodies)):
            body = bodies[i]
            body["x"] += bodies["v"][i] * body["id"]
            body["id"] += 1

    kind = np.dtype([("id", "u1"), ("x", "f8", 2), ("name", "S3"), ("v", "f4")], align)
    ours = np.array([(k, (k, 1), b"abc", 0.5) for k in range(6)], kind)
    theirs = ours.copy()
    wf.kernel(move)(ours[::2])
    move(theirs[::2])
    np.testing.assert_array_equal(ours, theirs)


def test_an_annotation_gives_records_their_methods(device):
    @wf.kernel
    def push(x: wf.Array[Particle, 1]):
        return x[2].push(wf.vec3(5, 0, 0))

    records = wf.array(particles()).numpy()
    assert push(records) == 4 and records["spin"]["turns"].tolist() == [0, 1, 3]
    with pytest.raises(wf.ArgumentError, match="no field `mass`"):
        push(records[["position", "spin"]])


def test_the_host_slices_sets_copies_and_pickles_them(device):
    x = wf.array([particles(), particles()])
    x[1, 1:] = particles()[0]
    x.mass[0] += 1
    for own in (x.copy(), copy.deepcopy(x), pickle.loads(pickle.dumps(x)), wf.array(x.numpy(), Particle)):
        assert own.shape == (2, 3) and own.mass.numpy().tolist() == [[1.5, 2.5, 3.5], [0.5] * 3]
        own.mass = 0
    assert fields(x[1]) == fields(particles(1)) * 3


def test_a_change_to_an_element_on_the_host_is_not_lost(device):
    x = wf.array(particles())
    x[1].mass = 9
    x[1].spin.axis.x = 4
    x[2].push(wf.vec3(5, 0, 0))
    assert fields(x)[1:] == [[1, 0, 1, 9, 1, 4, 1], [4, 0, 1, 2.5, 3, 0, 2]]


def test_an_element_on_the_host_is_like_a_plain_one():
    x = wf.array([Spin(1, wf.vec2(2, 3)), Spin(4, wf.vec2(5, 6))])
    x[0], x[1] = x[1], x[0]
    for own in (copy.copy(x[0]), copy.deepcopy(x[0]), pickle.loads(pickle.dumps(x[0])), replace(x[0])):
        assert type(own) is Spin and repr(own) == repr(x[0]) == "Spin(turns=4, axis=Vector([5.0, 6.0]))"
        own.turns = 0
    assert wf.kernel(lambda spin: spin.turns + spin.axis.y)(x[0]) == 10
    with pytest.raises(ValueError, match="read-only"):
        wf.array(x.numpy())[0]["turns"] = 1


def test_a_change_to_a_copy_that_nothing_reads_is_warned_of():
    @wf.kernel
    def heavier(x):
        for own in x:
            own.mass += 1
            own.push(wf.vec3(1))

    with pytest.warns(RuntimeWarning, match="`own` is a copy") as caught:
        heavier(wf.array(particles()))
    assert len(caught) == 1


def test_a_struct_argument_is_passed_and_a_kernel_cannot_change_it():
    @wf.kernel
    def weight(p):
        return p.mass * p.spin.turns

    assert [weight(own) for own in particles(6)] == [k * (k + 0.5) for k in range(6)]
    with pytest.raises(wf.CompileError, match="outside"):
        wf.kernel(lambda p: p.push(wf.vec3(1)))(particles()[1])


def test_a_field_without_a_type_is_named():
    @dataclass
    class Named:
        name: str

    with pytest.raises(wf.ArgumentError, match="field `name` of `Named`"):
        wf.zeros(1, Named)


def test_local_and_shared_arrays_hold_structs_and_complex_numbers(device):
    @wf.kernel
    def mirror(x, z):
        for i in wf.parallel(3, block=3):
            stack, tile = wf.local(3, Particle), wf.shared(3, complex)
            for k in range(i + 1):
                stack[k] = x[k]
                stack[k].spin.turns += 10
            tile[i] = complex(stack[i].mass, stack[i].spin.turns + stack[2].mass)
            wf.barrier()
            z[i] = tile[2 - i]
        return z.sum()

    z = np.zeros(3, complex)
    assert mirror(wf.array(particles()), z) == 4.5 + 35.5j and z.tolist() == [2.5 + 14.5j, 1.5 + 11j, 0.5 + 10j]
