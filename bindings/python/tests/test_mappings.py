"""Plain loops from Python: their results under each option, and the report of their mapping."""

import numpy as np
import pytest

import wavefit as wf


def row_sums(x: wf.Array[wf.f32, 2], sums: wf.Array[wf.f32, 1]):
    for i in wf.parallel(x.shape[0]):
        total = 0.0
        for j in range(x.shape[1]):
            total += x[i, j]
        sums[i] = total


def whole_numbers():
    """Their sums are exact in any order."""
    return (np.arange(70 * 300).reshape(70, 300) % 7).astype(np.float32)


@pytest.mark.parametrize("options", [{}, {"reorder": True}, {"reorder": True, "tune": True}, {"waves": 4}])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_mapped_loop_is_right(device, options, order):
    x, sums = np.asarray(whole_numbers(), order=order), np.zeros(70, np.float32)
    wf.kernel(**options)(row_sums)(x, sums)
    assert np.array_equal(sums, x.sum(1))


def test_the_report_says_what_was_chosen_and_what_stood_in_the_way():
    def report(**options):
        (task,) = wf.kernel(**options)(row_sums).resources("gfx942", whole_numbers(), np.zeros(70, np.float32))
        return "; ".join(task["mapping"]), "; ".join(task["obstacles"])

    mapping, obstacles = report(reorder=True)
    assert "threads share the loop at line 12" in mapping and not obstacles
    assert "`reorder`" in report()[1]
    assert report(without=["map"]) == ("", "")
