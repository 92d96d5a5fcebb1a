"""An entrant's side of a match. It runs in the peer's environment, so it imports no dependency.

An entrant is a function `solve(problem, seed, **settings)` that calls `offer` with its policy every
so often. The referee in `arena.py` then stops the clock, and may ask the policy for actions.
"""

import pickle
import sys
import time

_judging_seconds = 0.0


def send(stream, message):
    pickle.dump(message, stream)
    stream.flush()


def offer(act, steps=0, last=False):
    """Answer with `act(observations, time)` until the referee has seen enough."""
    global _judging_seconds
    stopped = time.process_time()
    send(sys.__stdout__.buffer, (steps, stopped - _judging_seconds, last))
    while (question := pickle.load(sys.stdin.buffer)) is not None:
        send(sys.__stdout__.buffer, act(*question))
    _judging_seconds += time.process_time() - stopped


def repeat(job):
    """For a rate: do a job twice, of which the first may compile. It returns its steps."""
    offer(None, first := job())
    offer(None, first + job(), last=True)


def enter(solve):
    sys.stdout = sys.stderr
    send(sys.__stdout__.buffer, time.process_time())
    solve(**pickle.load(sys.stdin.buffer))
