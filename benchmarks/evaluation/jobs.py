"""Every job by name, and the two sets: one to tune the agent on, and one held out until tuning is over."""

from benchmarks.evaluation.tuning import TUNING
from benchmarks.evaluation.unseen import UNSEEN

JOBS = {job.name: job for job in (*TUNING, *UNSEEN)}
SETS = {"tuning": [job.name for job in TUNING], "unseen": [job.name for job in UNSEEN]}
