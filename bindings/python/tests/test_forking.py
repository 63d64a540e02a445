"""A child that is forked while another thread is in Wavefit can use it."""

import pytest
from support import run_python

START = """
import os, signal, threading, time, numpy as np, wavefit as wf
def in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(0 if work() else 1)
    return child
def succeeds(child):
    return os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.parametrize("name", ["cpu", "emu:gfx942"])
@pytest.mark.parametrize("compiles", [False, True], ids=["launches", "compiles"])
def test_a_fork_while_another_thread_works(name, compiles, tmp_path):
    script = f"""
wf.set_default_device({name!r})
@wf.kernel(cache=False)
def add(y, step: wf.Const):
    for i in wf.parallel(len(y)):
        y[i] += step
y, stop = np.zeros(1 << 14, np.float32), threading.Event()
def work():
    step = 1
    while not stop.is_set():
        add(y, step)
        step += {compiles}
def check():
    own = np.ones(4, np.float32)
    add(own, 1)
    return own.tolist() == [2] * 4
thread = threading.Thread(target=work)
thread.start()
children = [time.sleep(0.02) or in_child(check) for _ in range(6)]
stop.set()
thread.join()
assert all(map(succeeds, children))
"""
    (tmp_path / "forks.py").write_text(START + script)
    run_python(tmp_path / "forks.py", timeout=300)


def test_a_fork_does_not_wait_for_a_kernel_that_waits_for_it(tmp_path):
    script = """
wf.set_default_device("cpu")
@wf.kernel
def handshake(flags):
    wf.atomic_store(flags[0], 1)
    while not wf.atomic_load(flags[1]):
        pass
    return True
flags = np.zeros(2, np.int32)
thread = threading.Thread(target=handshake, args=[flags])
thread.start()
while not flags[0]:
    time.sleep(0.01)
child = in_child(lambda: handshake(np.ones(2, np.int32)))
flags[1] = 1
assert succeeds(child)
"""
    (tmp_path / "forks.py").write_text(START + script)
    run_python(tmp_path / "forks.py", timeout=300)
