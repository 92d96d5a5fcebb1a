"""Which policies a learning job hands over, and their value."""

from dataclasses import replace

import numpy as np

from ..arrays import take
from ..jobs.job import Job
from ..jobs.start import Outcome, outcome
from ..networks.policy import NetworkPolicy
from ..policy import Policy
from ..simulation.evaluation import default_steps
from ..simulation.intervals import Estimate, Returns
from ..simulation.returns import sample_returns
from .training import Group, Training

_FORMS = {False: "most likely action", True: "sampled actions"}
# A trial between two policies, or two forms of one, has this share of a measurement's steps.
_TRIAL_SHARE = 0.25


def handed_over(job: Job, training: Training, group: Group) -> list[NetworkPolicy]:
    """Each run's last policy, unless the one from its best snapshot proves clearly better."""
    policies, (values, learned) = training.policies(group), group.best
    for run in np.flatnonzero(values > np.nan_to_num(group.history[-1].values, nan=-np.inf)):
        earlier = training.policy(take(learned, run))
        if training.chain:
            first, last = (_exact_values(training, one)[0] for one in (earlier, policies[run]))
            better = first > last
        else:
            first, last = _simulated(job, [earlier, policies[run]], 2, _TRIAL_SHARE, False)
            better = Estimate.of(first.minus(last)._replace(drifting=False)).low > 0
        policies[run] = earlier if better else policies[run]
    return policies


def measure(job: Job, training: Training, policy: NetworkPolicy) -> Outcome:
    """The value of the most likely action; with hidden state, of sampling if that is better."""
    hidden, value = job.environment.spec.hidden_state is not False, None
    if training.chain:
        values = _exact_values(training, policy)
        sample = hidden and values[1] > values[0]
        value = replace(Estimate.exact(values[sample]), form=_FORMS[sample])
        if not (job.start or job.environment.metric_names):
            return Outcome(policy, value)
    elif sample := hidden:
        likeliest, sampled = (
            _simulated(job, [policy], 0, _TRIAL_SHARE, form)[0] for form in _FORMS
        )
        sample = bool(sampled.values.mean() > likeliest.values.mean())
    own, *rival = _simulated(job, [policy, *filter(None, [job.start])], 1, 1, sample)
    fresh = Estimate.of(own, _FORMS[sample])
    found = Outcome(policy, replace(value, metrics=fresh.metrics) if value else fresh)
    return outcome(found, own, job.start, rival[0]) if job.start else found


def _exact_values(training: Training, policy: NetworkPolicy) -> list[float]:
    """Of the most likely action, and of sampling."""
    assert training.chain is not None
    probabilities = policy.probabilities_in(training.chain.view)
    likeliest = np.eye(probabilities.shape[1])[probabilities.argmax(1)]
    return [training.chain.value(likeliest), training.chain.value(probabilities)]


def _simulated(
    job: Job, policies: list[Policy], stream: int, share: float, sample: bool
) -> list[Returns]:
    noise = np.random.SeedSequence(job.seed, spawn_key=(stream, 0))
    steps = int(share * default_steps(job.environment, *policies))
    options = {} if share == 1 else {"patience": 1}
    return sample_returns(job.environment, policies, noise, steps, sample=sample, **options)
