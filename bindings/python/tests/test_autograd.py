"""Kernels as operations of PyTorch's autograd."""

import pytest

import wavefit as wf


@pytest.fixture(params=["cpu", "cuda"])
def tensor(request):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    torch.manual_seed(1)
    return lambda *shape, wanted=True: torch.rand(
        shape, dtype=torch.float64, device=request.param, requires_grad=wanted
    )


@wf.kernel
def mix(a: float, x, at, y):
    for i in wf.parallel(len(y)):
        y[i] = a * wf.sin(x[i]) * x[at[i]]


@wf.kernel
def step(x, v):
    for i in wf.parallel(len(x)):
        v[i] -= 0.1 * wf.sin(x[i])
        x[i] += 0.1 * v[i]


def test_an_output_is_written_in_place_and_has_the_gradient(tensor):
    import torch

    x, at = tensor(12), (5 * tensor(6, wanted=False)).long()
    y = x.new_empty(6)
    assert wf.autograd(mix)(2.0, x[::2], at, y=y) is y
    assert torch.allclose(y, 2 * x[::2].sin() * x[::2][at])
    assert torch.autograd.gradcheck(lambda x: wf.autograd(mix)(2.0, x[::2], at, x.new_empty(6)), [x], nondet_tol=1e-12)


def test_state_that_is_overwritten(tensor):
    import torch

    def run(x, v):
        x, v = x.clone(), v.clone()
        for _ in range(4):
            x, v = wf.autograd(step)(x, v)
        return (x * x).sum()

    assert torch.autograd.gradcheck(run, [tensor(5), tensor(5)])
    assert torch.autograd.gradcheck(run, [tensor(5, wanted=False), tensor(5)])


def test_arrays_that_the_kernel_names(tensor):
    import torch

    x = tensor(4)
    weights, scratch = (wf.from_dlpack(torch.full_like(x.detach(), 3)) for _ in range(2))

    @wf.kernel
    def through_scratch(x, y):
        for i in wf.parallel(len(x)):
            scratch[i] = weights[i] * x[i]
        for i in wf.parallel(len(x)):
            y[i] = scratch[i] * scratch[i]

    y = wf.autograd(through_scratch)(x, x.new_empty(4))
    weights.fill(0)
    assert torch.allclose(torch.autograd.grad(y.sum(), x)[0], 18 * x)


def test_what_would_give_a_wrong_gradient_is_an_error(tensor):
    @wf.kernel
    def total(x):
        return x[0] + x[1]

    x, at = tensor(6).clone(), (5 * tensor(6, wanted=False)).long()
    for words, call in [
        ("overlaps", lambda: wf.autograd(mix)(1.0, x[:4], at[:4], x[2:])),
        ("same elements", lambda: wf.autograd(mix)(1.0, x, at, x[:])),
        ("write it to a tensor", lambda: wf.autograd(total)(x)),
    ]:
        with pytest.raises(wf.ArgumentError, match=words):
            call()
    y = wf.autograd(mix)(1.0, x, at, x.new_empty(6))
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_it_takes_a_kernel_and_tensors():
    with pytest.raises(wf.ArgumentError, match="takes a kernel"):
        wf.autograd(print)
    with pytest.raises(wf.ArgumentError, match="at least one tensor"):
        wf.autograd(step)(wf.zeros(2), wf.zeros(2))
