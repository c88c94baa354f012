"""Orders of destruction and Ctrl-C, each in a process of its own, since a fault would end it."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.host.test_library import needs_library

PRELUDE = """
import gc, signal, sys
import delegate
from tests.host.models import assert_right, host, litert, noise, opencl, sandwich

content = sandwich()

def started(ours):
    interpreter = host(content, ours)
    assert_right(interpreter, content, noise(1, 8))
    return interpreter
"""

LIFETIMES = """
# The caller clears the list that keeps the delegate alive, and a resize has the host prepare the delegate again.
interpreter = started(make())
interpreter._delegates.clear()
gc.collect()
assert_right(interpreter, content, noise(2, 8))
del interpreter

# A view outlives both.
view = started(make()).tensor(0)()
gc.collect()
assert view.shape == (1, 8)
del view

# The collector takes them in an order of its own.
cycle = [started(make())]
cycle.append(cycle)
del cycle
gc.collect()

# These go at exit: before our modules are cleared, and after.
interpreter, unused = started(make()), make()
sys.survivors = started(make()), started(make()).tensor(0)(), make()
print("done")
"""


def run_script(script):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=300)
    assert "Exception ignored" not in done.stderr
    return done


@pytest.mark.parametrize(
    "make",
    [
        pytest.param("opencl(exclude_ops='TANH')", id="object"),
        pytest.param(
            "litert.load_delegate(delegate.library_path(), {'selection': 'all', 'exclude_ops': 'TANH'})",
            id="library",
            marks=needs_library,
        ),
    ],
)
def test_any_order_of_destruction_is_safe(make):
    done = run_script(f"make = lambda: {make}\n{LIFETIMES}")
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr


def test_ctrl_c_is_raised_wherever_it_lands():
    done = run_script("""
        from tests.host.models import GraphBuilder, op, to_bytes

        def count_interruptions(interpreter, rounds):
            caught = 0
            for turn in range(rounds):
                try:
                    signal.setitimer(signal.ITIMER_REAL, 0.001 + turn * 1e-5)
                    for _ in range(200_000):
                        interpreter.invoke()
                except KeyboardInterrupt:
                    caught += 1
            return caught

        # The timer's signal has the handler of Ctrl-C, and arrives at a different point each time.
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        interpreter = started(opencl(exclude_ops="TANH"))
        print(count_interruptions(interpreter, 200))
        assert_right(interpreter, content, noise(1, 8, seed=1))

        # Here it arrives while the host computes, and waits for our next callback.
        builder = GraphBuilder()
        total = builder.add(op("SUM"), builder.add(op("EXP"), builder.input((1 << 20,))), [0])
        ours = opencl(first_delegate_node_index=2)
        interpreter = host(to_bytes(builder.finish(builder.add(op("NEG"), total))), ours)
        interpreter.allocate_tensors()
        print(count_interruptions(interpreter, 10), ours.report().delegated_nodes)
    """)
    assert done.stdout.split() == ["200", "10", "1"], done.stderr


def test_ctrl_c_that_waits_as_a_callback_begins_neither_skips_the_step_nor_is_lost():
    done = run_script("""
        import _thread, ctypes, functools, operator, signal
        from delegate.host.callbacks import status_callback

        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.
        steps, results = [], []
        address = status_callback(lambda *arguments: steps.append(arguments))
        callback = functools.partial(ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(address), 5, 6)
        try:
            # As in a host, no Python code runs between the signal and the callback.
            results.extend(map(operator.call, [_thread.interrupt_main, callback]))
            print("not reached")
        except KeyboardInterrupt:
            print(steps, results)
    """)
    assert done.stdout == "[(5, 6)] [None, 0]\n", done.stderr


def test_exit_from_a_signal_handler_keeps_its_status():
    done = run_script("""
        from delegate.host.kernel import Kernel

        interpreter, invoke, signals = started(opencl()), Kernel.invoke, [signal.SIGTERM]

        def signalled_once(kernel):
            if signals:
                signal.raise_signal(signals.pop())
            invoke(kernel)

        signal.signal(signal.SIGTERM, lambda *unused: sys.exit(7))
        Kernel.invoke = signalled_once
        interpreter.invoke()
        print("not reached")
    """)
    assert (done.returncode, done.stdout) == (7, ""), done.stderr
