"""Searches for neighbours, against comparing every pair."""

import numpy as np
import pytest

import wavefit as wf


@wf.kernel
def mark(grid, places, radius, found):
    for i in wf.parallel(len(places)):
        for j in grid.neighbours(places[i], radius):
            found[i, j] += 1


def grid_of(points, cell_size):
    grid = wf.HashGrid(cell_size)
    grid.build(points)
    return grid


def within(places, points, radius):
    return np.linalg.norm(places[:, None] - points, axis=2) <= radius


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("radius", [0.1, 0.3, 0.7, 50])
def test_each_neighbour_is_found_once(device, axes, radius):
    random = np.random.default_rng(axes)
    points = np.concatenate([random.normal(size=(90, axes)), random.normal(1e4, 0.2, (10, axes))])
    places, found = np.concatenate([points[::4], random.normal(size=(8, axes))]), np.zeros((33, 100), np.int32)
    mark(grid_of(points, 0.3), wf.array(places, wf.Vector[wf.f64, axes]), float(radius), found)
    np.testing.assert_array_equal(found, within(places, points, radius))


def test_a_search_can_be_summed_skipped_and_left(device):
    @wf.kernel
    def search(grid, x: wf.Array[wf.vec2, 1], out):
        for i in wf.parallel(len(x)):
            out[i, 0] = sum(j for j in grid.neighbours(x[i]) if j != i)
            for j in grid.neighbours(x[i]):
                if j == i:
                    continue
                out[i, 1] += 1
                if out[i, 1] == 3:
                    break

    x, out = np.random.default_rng(0).random((200, 2), np.float32), np.zeros((200, 2), int)
    search(grid_of(x, 0.08), x, out)
    near = within(x, x, 0.08) & ~np.eye(200, dtype=bool)
    np.testing.assert_array_equal(out.T, [near @ np.arange(200), near.sum(1).clip(max=3)])


def test_it_is_built_again_for_other_points(device):
    grid, random = wf.HashGrid(0.25), np.random.default_rng(1)
    for count in (40, 40, 0, 700, 3):
        points, found = random.random((count, 3)), np.zeros((5, count), np.int32)
        grid.build(points)
        mark(grid, wf.array(places := random.random((5, 3)), wf.dvec3), None, found)
        np.testing.assert_array_equal(found, within(places, points, 0.25))
        assert sorted(grid.order) == list(range(count))


def test_points_that_are_not_finite_are_nobodys_neighbours(device):
    points, found = np.array([[np.nan, 0], [np.inf, 0], [-1e30, 0], [0, 0]]), np.zeros((4, 4), np.int32)
    mark(grid_of(points, 1), wf.array(points, wf.dvec2), None, found)
    np.testing.assert_array_equal(found, np.diag([0, 0, 1, 1]))


def test_misuse_is_named():
    with pytest.raises(wf.ArgumentError, match="positive"):
        wf.HashGrid(0)
    with pytest.raises(wf.ArgumentError, match=r"shape \(5, 4\)"):
        grid_of(np.zeros((5, 4)), 1)
    places, found = wf.zeros(1, wf.vec2), np.zeros((1, 5), np.int32)
    with pytest.raises(wf.CompileError, match="`build`"):
        mark(wf.HashGrid(1), places, None, found)
    with pytest.raises(wf.CompileError, match="3 coordinates"):
        mark(grid_of(np.zeros((5, 3)), 1), places, None, found)


def test_a_search_can_give_the_points_too(device):
    @wf.kernel
    def offsets(grid, x: wf.Array[wf.dvec2, 1], out):
        for i in wf.parallel(len(x)):
            out[i] = sum(j * (point - x[i]) for j, point in grid.neighbours_and_points(x[i]))

    x, out = np.random.default_rng(3).random((60, 2)), np.zeros((60, 2))
    offsets(grid_of(x, 0.2), x, out)
    np.testing.assert_allclose(out, ((within(x, x, 0.2) * np.arange(60))[..., None] * (x - x[:, None])).sum(1))


@pytest.mark.parametrize(("axes", "radius"), [(1, 0.3), (2, 0.7), (3, 0.3), (3, 50.0)])
def test_the_candidates_have_each_neighbour_once_with_its_point(device, axes, radius):
    @wf.kernel
    def visit(grid, x, radius, visits, distances):
        for i in wf.parallel(len(x)):
            for j, point in grid.candidates_and_points(x[i], radius):
                visits[i, j] += 1
                distances[i, j] = (point - x[i]).norm()

    x = np.random.default_rng(4).normal(size=(80, axes))
    visits, distances = np.zeros((80, 80), np.int32), np.zeros((80, 80))
    visit(grid_of(x, 0.3), wf.array(x, wf.Vector[wf.f64, axes]), radius, visits, distances)
    assert visits.max() == 1 and visits[within(x, x, radius)].all()
    assert visits.all() == (radius == 50)
    np.testing.assert_allclose(distances, visits * np.linalg.norm(x[:, None] - x, axis=2))
