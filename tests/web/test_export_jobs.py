from contextlib import closing
from datetime import timedelta

import pytest

from esdupe.query.export import ExportResult
from esdupe.web.export_jobs import ExportJobQueue, ExportLimits


def create_task(size):
    def write_file(output_path, on_progress, is_cancelled):
        output_path.write_bytes(b"x" * size)
        on_progress(1, 1)
        return ExportResult(output_path, 1, 1, size)

    return write_file


@pytest.fixture
def job_runner(wait_until):
    def run_job(queue, task):
        job = queue.submit_job({}, "posts.csv", task)
        wait_until(lambda: all(queued_job.is_finished for queued_job in queue.list_jobs()))
        return job

    return run_job


@pytest.mark.parametrize(
    ("limits", "expected_count"),
    [
        (ExportLimits(max_finished_jobs=3), 3),
        (ExportLimits(max_bytes=25), 2),
        (ExportLimits(max_age=timedelta(0)), 0),
    ],
)
def test_oldest_jobs_are_evicted(tmp_path, job_runner, limits, expected_count):
    with closing(ExportJobQueue(tmp_path, limits)) as queue:
        job_ids = [job_runner(queue, create_task(10)).id for _ in range(5)]
        assert [job.id for job in queue.list_jobs()] == job_ids[::-1][:expected_count]
    assert len(list(tmp_path.rglob("posts.csv"))) == expected_count


@pytest.mark.parametrize(
    ("task", "expected_text"), [(create_task(26), "`export_gb`"), (lambda *_: 1 / 0, "log")]
)
def test_failed_job_reports_error_and_leaves_no_file(tmp_path, job_runner, task, expected_text):
    with closing(ExportJobQueue(tmp_path, ExportLimits(max_bytes=25))) as queue:
        job_runner(queue, task)
        [job] = queue.list_jobs()
    assert job.state == "failed"
    assert expected_text in job.error
    assert not list(tmp_path.rglob("posts.csv"))


def test_truncated_file_fails_its_job(tmp_path, job_runner):
    with closing(ExportJobQueue(tmp_path, ExportLimits())) as queue:
        queue.get_output_path(job_runner(queue, create_task(10))).write_bytes(b"x")
        assert [job.state for job in queue.list_jobs()] == ["failed"]


def test_concurrent_queues_use_separate_directories(tmp_path, job_runner):
    with closing(ExportJobQueue(tmp_path, ExportLimits())) as first_queue:
        job = job_runner(first_queue, create_task(10))
        with closing(ExportJobQueue(tmp_path, ExportLimits())) as second_queue:
            assert second_queue.list_jobs() == []
    with closing(ExportJobQueue(tmp_path, ExportLimits())) as restarted_queue:
        assert [(restored_job.id, restored_job.state) for restored_job in restarted_queue.list_jobs()] == [
            (job.id, "done")
        ]
