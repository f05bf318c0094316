"""A schemathesis hook, so that no worker's poll is held open."""

from typing import Any

import schemathesis


def before_call(context: Any, case: Any, kwargs: Any) -> None:
    if case.path == "/v1/queues/{queue}/tasks" and isinstance(case.body, dict):
        wait = case.body.get("wait", 1)
        if isinstance(wait, int | float) and wait > 0:
            case.body["wait"] = 0


schemathesis.hook(before_call)
