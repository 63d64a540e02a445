"""What Python changes in place. A kernel gives Python's result, or names the line of the change."""

import copy
from dataclasses import dataclass

import numpy as np
import pytest
from support import check_place, like_python

import wavefit as wf

TABLE, OTHER = [1, 2], [3, 4]
ROWS = np.arange(6.0).reshape(2, 3)
REFUSED, ALLOWED = [], []


def refused(function):
    REFUSED.append(function)
    return function


def allowed(function):
    ALLOWED.append(function)
    return function


@dataclass
class Body:
    x: float

    def __iadd__(self, step):
        self.x += 2 * step  # error: another name
        return self


def set_first(v):
    v[0] = 9
    return v


@pytest.mark.parametrize(
    "make",
    [
        lambda x: np.array([x[0, 0], 1, 2]),
        lambda x: np.zeros(3) + 1,
        lambda x: -np.array([1.0, 2]),
        lambda x: abs(np.array([1.0, 2])),
        lambda x: np.sqrt(x[0, :2]),
        lambda x: x[0, :2] * 2,
        lambda x: x[0, :2].astype(float),
        lambda x: np.eye(2),
        lambda x: np.eye(2)[1],
        lambda x: np.eye(2).T,
        lambda x: np.cross(wf.vec3(1, 0, 0), wf.vec3(0, 1, 0)),
        lambda x: sum(x[k, :2] for k in range(2)),
        lambda x: np.array([1.0, 2]) if x[0, 0] else np.array([3.0, 4]),
        lambda x: [1, 2],
        lambda x: {0: 1},
    ],
)
def test_a_write_in_a_helper_is_never_lost(make):
    def function(x):
        own = make(x)
        set_first(own)
        return own[0]

    assert np.all(np.array(wf.kernel(function)(ROWS)) == 9)


@refused
def an_operator_in_place(x, n):
    a = b = np.array([1.0, 2])
    a += 1  # error: another name
    return b


@refused
def a_row_of_a_matrix(x, n):
    m = np.eye(2)
    row = m[0]
    row[1] = 5  # error: another name
    return m


@refused
def the_rows_of_a_loop(x, n):
    m = np.eye(2)
    for row in m:
        row *= 2  # error: another name
    return m


@refused
def an_item_of_a_tuple(x, n):
    a = [1, 2]
    pair = a, 0
    a[0] = 5  # error: another name
    return pair[0][0]


@refused
def the_structs_of_a_list(x, n):
    bodies = [Body(1), Body(2)]
    for body in bodies:
        body.x += 1  # error: another name
    return bodies[0].x


@refused
def a_repeated_row(x, n):
    grid = [[0, 0]] * 2
    grid[0][0] = 1  # error: another name
    return grid[1][0]


@refused
def a_repeated_row_at_a_run_time_index(x, n):
    grid = [[0, 0]] * 2
    grid[n % 2][0] = 1  # error: another name
    return grid[1][0]


@refused
def a_row_assigned_at_run_time(x, n):
    grid = [[0, 0], [1, 1]]
    grid[n % 2] = grid[1 - n % 2]
    grid[0][0] = 7  # error: another name
    return grid[1][0]


@refused
def one_of_two_lists(x, n):
    a, b = [1], [2]
    chosen = a if n else b
    chosen[0] = 5  # error: another name
    return a[0]


@refused
def an_item_picked_at_run_time(x, n):
    bodies = [Body(1), Body(2)]
    body = bodies[n % 2]
    body.x = 5  # error: another name
    return bodies[1].x


@refused
def a_list_that_a_loop_carries(x, n):
    a = b = [0]
    for _ in range(n):
        a[0] += 1  # error: another name
    return b[0]


@refused
def an_alias_from_the_last_iteration(x, n):
    a, b, total = [0], [0], 0
    for _ in range(n):
        a[0] += 1  # error: another name
        total += b[0]
        a = b = [total]
    return total


@refused
def a_change_that_the_next_iteration_meets(x, n):
    a, total = np.array([1.0, 2]), 0
    a += 1
    for _ in range(n):
        total += a[0]
        b = a
        b[0] += 1  # error: another name
    return total


@refused
def a_change_before_a_later_break(x, n):
    a = b = [0]
    while True:
        if x[0, 0] >= n:
            break
        x[0, 0] += 1
        b.reverse()  # error: another name
    return a[0]


@refused
def a_change_in_a_parallel_loop(x, n):
    a = np.array([1.0, 2])
    for i in wf.parallel(2):
        b = a
        b *= 2  # error: another name
        x[i, 0] = b[0]


@refused
def an_operand_changed_by_the_next(x, n):
    def doubled(v):
        v *= 2  # error: another name
        return v

    a = np.array([1.0, 2])
    return a + doubled(a)


@refused
def a_list_changed_ahead_of_its_loop(x, n):
    a = b = [1, 2, 3]
    for v in a:
        b[2] = v  # error: another name
    return b[2]


@refused
def an_array_changed_ahead_of_a_loop_over_its_view(x, n):
    a = np.array([1, 2, n])
    for _, v in enumerate(a[::-1]):
        a[0] += v  # error: another name
    return a


@refused
def a_list_changed_ahead_of_a_loop_of_any_length(x, n):
    a = [1, 2, 3]
    for _, v in zip(range(n), a, strict=False):
        a[2] += v  # error: another name
    return a


@refused
def a_name_changed_under_a_generator(x, n):
    for v in (k * n for k in range(2)):  # error: the loop changes `n`
        n += v


@refused
def a_list_changed_under_a_generator(x, n):
    a = [1, 2]
    for v in (k + 1 for k in a):
        a[1] = v  # error: another name


@refused
def an_array_written_under_its_transpose(x, n):
    turned = x[:2, :2].T
    x[0, 1] = 9  # error: still needs a transpose
    return turned[1, 0]


@refused
def a_write_through_a_transpose(x, n):
    turned = np.transpose(x[:2, :2])
    turned[0, 1] = 9  # error: through its transpose


@refused
def an_array_written_before_its_generator_runs(x, n):
    values = (x[0, k] for k in range(2))
    x[0, 0] = 9  # error: a generator
    return sum(values)


@refused
def an_array_written_ahead_of_a_map(x, n):
    for v in map(lambda k: x[0, k], range(2)):  # noqa: C417
        x[0, 1] = v  # error: or a `map`


@refused
def one_of_the_hosts_lists(x, n):
    chosen = TABLE if n else OTHER
    chosen[0] = 5  # error: from outside this function


@refused
def a_method_taken_off_its_list(x, n):
    a = []
    append = a.append
    if n:
        append(1)  # error: does not support `append`


@refused
def a_fraction_in_an_array_of_integers(x, n):
    a = np.array([1, n])
    a[0] = 0.5  # error: this array holds i64


@pytest.mark.parametrize("function", REFUSED)
def test_a_change_that_another_name_would_show_is_refused(function):
    with pytest.raises(wf.CompileError) as raised:
        wf.kernel(function)(ROWS.copy(), 3)
    check_place(raised.value, function)


def test_a_list_that_is_an_argument_cannot_be_changed():
    with pytest.raises(wf.CompileError, match="from outside this function"):
        wf.kernel(set_first)([1, 2])


@allowed
def a_helper_that_hands_its_change_back(x, n):
    a, b, body = np.array([1.0, n]), [1, 2], Body(1)
    for _ in range(n):
        a, b = set_first(a) + 1, set_first(b)
        body += 1
    return *a, *b, body.x


@allowed
def a_change_on_the_other_path(x, n):
    a = b = [1, 2]
    if n > 5:
        a[0] = 7
        return a[0]
    return b[0]


@allowed
def buffers_that_are_swapped(x, n):
    old, new = [1, 2], [0, 0]
    for _ in range(n):
        new[0], new[1] = old[1], old[0] + old[1]
        old, new = new, old
    return *old, *new


@allowed
def nested_lists_at_run_time_indices(x, n):
    grid, bodies = [[0, 0], [0, 0]], [Body(1), Body(2)]
    for k in range(n + 4):
        grid[k % 2][k // 2 % 2] += k
        grid[k % 2][0] += grid[1 - k % 2][1]
        bodies[k % 2].x *= 2
    return *grid[0], *grid[1], bodies[0].x, bodies[1].x


@allowed
def copies(x, n):
    a, b = np.array([1.0, n]), [1, n]
    c, d, e = np.array(a), list(b), b[:]
    a[0], b[0] = 5, 6
    return *a, *b, *c, *d, *e


@allowed
def elimination(x, n):
    m = np.array(x[:2, :3]) + 1
    m[1] -= m[1, 0] / m[0, 0] * m[0]
    m[n % 2, 2] = 1
    return m


@allowed
def a_generator_over_what_was_read_before(x, n):
    for v in (k + n for k in (x[0, 0], x[0, 1])):
        x[0, 1] += v


@allowed
def a_view_from_asarray(x, n):
    row = np.asarray(x[1])
    row[0] = 50
    np.transpose(row)[1] = 60
    x[:2, :2] = x[:2, :2].T


@allowed
def a_list_changed_in_its_own_loop(x, n):
    a, total = [1, 2, n], 0
    for k, v in enumerate(a):
        a[(k + 1) % 3] += v
        total = 10 * total + v
    body = Body([1, 2, n])
    for v in body.x:
        body.x[2] += v
    return total, *a, *body.x


@pytest.mark.parametrize("function", ALLOWED)
def test_other_changes_are_pythons(function):
    like_python(function, copy.copy(ROWS), 3)


def test_wavefits_vectors_are_values():
    @wf.kernel
    def keep(v: wf.vec2):
        w = u = v + np.array([0, 0])
        u += 1
        return set_first(v)[0], v[0], w[0]

    assert keep((1, 2)) == (9, 1, 1)
