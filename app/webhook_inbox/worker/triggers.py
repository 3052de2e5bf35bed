"""Which of an event's handlers run, given where it stands."""

from webhook_inbox.worker.handlers import Handler
from webhook_inbox.worker.jobs import Job
from webhook_inbox.worker.ranking import Ranking, RankResult


def choose(job: Job, rank: RankResult | None, ranking: Ranking) -> tuple[list[Handler], list[str]]:
    """The handlers to run, and the names of the `first` handlers that a greater event has shut out."""
    if not job.handlers and not job.state_filtered:
        return [], []
    succeeded = () if job.force else (job.event.handled or "").split()
    run, passed_over = [], []
    for handler in job.handlers:
        if handler.settings.on != "first":
            if handler.name not in succeeded and _is_triggered(handler, job, rank):
                run.append(handler)
        elif rank and job.ranked and job.lifecycle_name and not ranking.has_run_first(job, handler.name):
            event_matches = handler.wants_state(job.lifecycle_name, job.ranked.rank_key.state)
            resource_matches = handler.wants_state(job.lifecycle_name, rank.head.state)
            if resource_matches and (event_matches or job.replay):
                run.append(handler)
            elif event_matches:
                passed_over.append(handler.name)
    if rank and rank.is_recounted and job.lifecycle_name:
        passed_over += [
            handler.name
            for handler in job.state_filtered
            if handler.settings.on == "first"
            and handler.wants_state(job.lifecycle_name, rank.head.state)
            and not ranking.has_run_first(job, handler.name)
        ]
    return run, passed_over


def _is_triggered(handler: Handler, job: Job, rank: RankResult | None) -> bool:
    if rank is None or job.ranked is None or job.lifecycle_name is None:
        return True
    # The event's own state, so that a ledger sees the same events in any arrival order.
    if not handler.wants_state(job.lifecycle_name, job.ranked.rank_key.state):
        return False
    if handler.settings.on == "transition":
        return rank.outcome == "applied"
    if handler.settings.on == "update":
        return rank.outcome != "stale" or (rank.decided_by == "id" and not job.event.outcome)
    return True
