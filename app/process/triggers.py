"""Which of an event's handlers run, given where it stands."""

from app.process.handlers import Handler
from app.process.jobs import Job
from app.process.standings import Standing, Standings


def choose(job: Job, standing: Standing | None, standings: Standings) -> tuple[list[Handler], list[str]]:
    """The handlers to run, and the names of the `first` handlers that a greater event has shut out."""
    succeeded = () if job.force else (job.event.handled or "").split()
    run, passed_over = [], []
    for handler in job.handlers:
        if handler.settings.on != "first":
            if handler.name not in succeeded and _is_triggered(handler, job, standing):
                run.append(handler)
        elif (
            standing and job.reading and job.lifecycle_name and not standings.has_run_first(job, handler.name)
        ):
            event_matches = handler.wants_state(job.lifecycle_name, job.reading.mark.state)
            resource_matches = handler.wants_state(job.lifecycle_name, standing.head.state)
            if resource_matches and (event_matches or job.replay):
                run.append(handler)
            elif event_matches:
                passed_over.append(handler.name)
    if standing and standing.is_recounted and job.lifecycle_name:
        passed_over += [
            handler.name
            for handler in job.bystanders
            if handler.settings.on == "first"
            and handler.wants_state(job.lifecycle_name, standing.head.state)
            and not standings.has_run_first(job, handler.name)
        ]
    return run, passed_over


def _is_triggered(handler: Handler, job: Job, standing: Standing | None) -> bool:
    if standing is None or job.reading is None or job.lifecycle_name is None:
        return True
    # The event's own state, so that a ledger sees the same events in any arrival order.
    if not handler.wants_state(job.lifecycle_name, job.reading.mark.state):
        return False
    if handler.settings.on == "transition":
        return standing.outcome == "applied"
    if handler.settings.on == "update":
        return standing.outcome != "stale" or (standing.decided_by == "id" and not job.event.outcome)
    return True
