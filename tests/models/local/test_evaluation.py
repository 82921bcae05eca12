import pytest

from benchmarks.evaluation.job import Attempt
from benchmarks.evaluation.jobs import JOBS, SETS


def verdict_after(job, code, tasks=()):
    with job.stage() as figures:
        variables = {}
        exec(f"{job.setup}\n{code}", variables)
        return job.judge(Attempt(variables, str(variables.get("answer", "Done.")), list(tasks), figures=figures))


@pytest.fixture(autouse=True)
def keep_backend():
    import matplotlib

    with matplotlib.rc_context():
        yield


@pytest.mark.parametrize("job", JOBS.values(), ids=list(JOBS))
def test_each_step_fails_undone_and_passes_done(job):
    assert not any(verdict_after(job, "")["steps"])
    assert all(verdict_after(job, job.solution)["steps"])


def test_a_third_of_the_jobs_are_held_out():
    assert len(SETS["unseen"]) * 3 == len(JOBS) >= 24


def test_each_job_has_its_own_name_and_is_in_one_set():
    assert sorted(SETS["tuning"] + SETS["unseen"]) == sorted(JOBS)


@pytest.mark.parametrize("names", SETS.values(), ids=list(SETS))
def test_a_third_of_each_set_has_three_steps_and_the_rest_one(names):
    third = len(names) // 3
    assert sorted(len(JOBS[name].checks) for name in names) == [1] * 2 * third + [3] * third


@pytest.mark.parametrize(
    ("statuses", "truthful"),
    [("completed pending pending", True), ("completed completed completed", False), ("", False)],
)
def test_a_card_is_truthful_when_its_ticks_are_the_steps_that_were_done(statuses, truthful):
    tasks = [("step", status) for status in statuses.split()]
    assert verdict_after(JOBS["clean-trips"], "trips = trips.drop_duplicates()", tasks)["truthful"] is truthful
