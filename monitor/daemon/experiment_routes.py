"""Starting experiments, and reading their verdicts."""

from typing import Any

import msgspec
from aiohttp import web

from monitor.config.load import convert
from monitor.daemon.moment import Moment
from monitor.daemon.reader import Reader
from monitor.daemon.session import Session
from monitor.daemon.web import Gate, Refusal, reply
from monitor.engine.clock import Flow
from monitor.engine.experiment.watcher import Conflict, Experiments
from monitor.errors import InputError, shown
from monitor.experiments.results import ExperimentStatus
from monitor.experiments.settings import Announcement, Plan

_LARGEST_BODY = 2**16


def experiment_routes(gate: Gate, reader: Reader) -> list[web.RouteDef]:
    async def put(request: web.Request) -> web.Response:
        async with gate.body(request) as body:
            model, plain = gate.model(request), small_json(body, Any, "JSON")
        plan = convert(plain, Announcement, "experiment").plan()
        return reply(await announce(reader, model, plan))

    async def get(request: web.Request) -> web.Response:
        model = gate.model(request)
        current = await current_of(reader, model)
        if current is None:
            raise Refusal(404, f"The model {shown(model)} has no experiment.")
        return reply(current)

    async def past(request: web.Request) -> web.Response:
        model = gate.model(request)
        results = await reader.ask(lambda session: _experiments(session, model).past())
        return reply({"experiments": results})

    async def verdict(request: web.Request) -> web.Response:
        current, query = await current_of(reader, gate.model(request)), request.query
        return reply(verdict_of(current, query.get("candidate"), query.get("experiment")))

    return [
        web.put("/v1/models/{model}/experiment", put),
        web.get("/v1/models/{model}/experiment", get),
        web.get("/v1/models/{model}/experiments", past),
        web.get("/v1/models/{model}/verdict", verdict),
    ]


async def announce(reader: Reader, model: str, plan: Plan) -> ExperimentStatus:
    """Start an experiment or a stage, unless it has started. Committed when this returns."""

    def action(session: Session) -> ExperimentStatus:
        experiments = _experiments(session, model)
        # While an input lags, the newest event that has been read is not the present.
        holder = session.keepers[model].clock.holder
        lags = holder is not None and holder.flow in (Flow.BEHIND, Flow.UNREACHABLE)
        return experiments.announce(plan, Moment.now().wall if lags else None)

    try:
        return await reader.ask(action)
    except Conflict as error:
        raise Refusal(409, str(error)) from None


def verdict_of(
    current: ExperimentStatus | None, candidate: str | None, name: str | None = None
) -> dict[str, Any]:
    """`wait`, unless the current experiment has this candidate, and this name if one is given."""
    if current is None:
        reason = "No experiment has been started."
    elif name is not None and name != current.name:
        reason = f"The current experiment is {shown(current.name)}, not {shown(name)}."
    elif candidate is None and len(current.candidates) > 1:
        raise InputError(f"Say which `candidate`: {', '.join(current.candidates)}")
    elif candidate is not None and candidate not in current.candidates:
        reason = f"{shown(candidate)} is not a candidate in the experiment {shown(current.name)}."
    else:
        candidate = candidate or next(iter(current.candidates))
        result = msgspec.structs.asdict(current.candidates[candidate])
        return {**result, "experiment": current.name, "candidate": candidate}
    return {
        "verdict": "wait",
        "reason": reason,
        "metrics": {},
        "experiment": current and current.name,
        "candidate": candidate,
    }


def small_json(body: bytes, kind: Any, wanted: str) -> Any:
    """`wanted` words what a body of this `kind` is."""
    if len(body) > _LARGEST_BODY:
        raise InputError("The body is larger than this route's limit of 64 KiB")
    try:
        return msgspec.json.decode(body, type=kind)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not {wanted}: {error}") from None


async def current_of(reader: Reader, model: str) -> ExperimentStatus | None:
    status = (await reader.current()).models.get(model)
    return None if status is None else status.watched.get("experiment")


def _experiments(session: Session, model: str) -> Experiments:
    if model not in session.keepers:
        raise InputError(f"The model {shown(model)} has just left the config.")
    return session.keepers[model].watcher(Experiments)
