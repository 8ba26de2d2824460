"""Shows how skills have been used, what has failed, and what is running."""

from starlette.responses import Response

from skill_mcp_server.console.visit import Visit
from skill_mcp_server.state.activity import DAYS, activity_in


def show(visit: Visit) -> Response:
    app = visit.app
    app.records.batches.flush()
    activity = activity_in(app.records.database)
    return visit.show(
        "activity",
        activity=activity,
        day_count=DAYS,
        calls=sum(day.calls for day in activity.days),
        failures=sum(day.failures for day in activity.days),
        message_at=app.records.usage.message_at,
        jobs=app.jobs.running(visit.caller.id),
        settings=app.settings,
    )


def show_jobs(visit: Visit) -> Response:
    return visit.show("jobs", jobs=visit.app.jobs.running(visit.caller.id))


def cancel_job(visit: Visit) -> Response:
    visit.app.jobs.find(visit.parameter("job"), visit.caller.id).request_cancel()
    return visit.go_to(
        "jobs" if visit.caller.remote else "activity",
        notice="The job is being stopped. What it has done so far is not undone.",
    )
