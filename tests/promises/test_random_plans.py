"""Random plans that mix every feature: unverified work never lands, and no work is lost."""

import os

import pytest

from support.random_runs import play

_QUICK, _SEEDS = 2, range(int(os.environ.get("FIRST_PLAN", 0)), int(os.environ.get("PLANS", 60)))


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.full] * (seed >= _QUICK)) for seed in _SEEDS]
)
def test_both_promises_hold(project, seed, record_property):
    for feature, times in play(project, seed).items():
        record_property(feature, times)
