"""Shows how skills have been used, what has failed, and what is running."""

from starlette.responses import Response

from skill_mcp_server.console.visit import Visit
from skill_mcp_server.permissions.caller import LOCAL_USER
from skill_mcp_server.state.activity import DAYS, activity_in
from skill_mcp_server.state.usage import database_in


def show(visit: Visit) -> Response:
    app = visit.app
    activity = activity_in(database_in(app.settings.state_dir))
    return visit.show(
        "activity",
        activity=activity,
        day_count=DAYS,
        calls=sum(day.calls for day in activity.days),
        failures=sum(day.failures for day in activity.days),
        message_at=app.usage.message_at,
        jobs=app.jobs.running(LOCAL_USER.id),
        settings=app.settings,
    )


def cancel_job(visit: Visit) -> Response:
    visit.app.jobs.find(visit.parameter("job"), LOCAL_USER.id).request_cancel()
    return visit.go_to("activity", notice="The job is being stopped. What it has done so far is not undone.")
