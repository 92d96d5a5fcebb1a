"""Rows of a Markdown table. A cell lists one figure for each seed, the cold run first."""

import numpy as np


def cells(runs, show):
    return ", ".join(show(run) for run in runs)


def seconds(look):
    return f"{look.cpu:.1f} ({look.wall:.1f})"


def value(look):
    return f"{look.value:.4f}" + f" ± {look.error:.3f}" * bool(look.error)


def reaching(run, target, show):
    """The first look that meets the target, or else the last as a bound."""
    met = [look for look in run if look.value >= target]
    return show(met[0]) if met else f"over {show(run[-1])}"


def to_target(match, results):
    yield "Entrant", "Steps", "CPU (wall) seconds", "Value"
    for name, runs in results.items():
        yield (
            name,
            cells(runs, lambda run: reaching(run, match.target, lambda look: f"{look.steps:,}")),
            cells(runs, lambda run: reaching(run, match.target, seconds)),
            cells(runs, lambda run: value(run[-1])),
        )


def at_equal_time(match, results):
    """The first entrant sets the time. A peer is credited with its best look, not its last."""
    ours, *peers = results.values()
    ended = np.median([run[-1].cpu for run in ours])
    rival = max(np.median([max(look.value for look in run) for run in runs]) for runs in peers)

    def standing(run, until=np.inf):
        looks = [look for look in run if look.cpu <= until]
        if not looks:
            return "none yet"
        return value(looks[-1] if run in ours else max(looks, key=lambda look: look.value))

    yield (
        "Entrant",
        f"Value by {ended:.1f} CPU seconds",
        "Value at the end",
        "CPU (wall) seconds to the end",
        f"To the best peer's {rival:.4f}",
    )
    for name, runs in results.items():
        yield (
            name,
            cells(runs, lambda run: standing(run, ended)),
            cells(runs, standing),
            cells(runs, lambda run: seconds(run[-1])),
            cells(runs, lambda run: reaching(run, rival, seconds)),
        )


def rates(match, results):
    """From the first look on, which leaves out import and compilation."""

    def rate(run, clock):
        elapsed = getattr(run[-1], clock) - getattr(run[0], clock)
        return f"{(run[-1].steps - run[0].steps) / elapsed:,.0f}" if elapsed else "too short"

    yield "Entrant", "Steps per CPU (wall) second", "Steps"
    for name, runs in results.items():
        yield (
            name,
            cells(runs, lambda run: f"{rate(run, 'cpu')} ({rate(run, 'wall')})"),
            cells(runs, lambda run: f"{run[-1].steps:,}"),
        )
