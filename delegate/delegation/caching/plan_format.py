"""Plans and surveys as the bytes that schema/compiled.fbs describes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping

import numpy as np

from delegate.compiler.pipeline import Cost
from delegate.compiler.plan import PAGE, Frame, Launch, Place, Plan, aligned_zeros
from delegate.errors import ModelError
from delegate.flatbuffer.tables import Table, TableWriter, reading

VERSION = 2
_PLAN, _SURVEY = b"DPLN", b"DSUR"
_FINGERPRINT_BYTES = 32


def write_plan(plan: Plan) -> list[bytes | memoryview]:
    """In parts, so that the constants are not copied."""
    writer = TableWriter(len(plan.source))

    def launch(each: Launch) -> int:
        return writer.table("PlanLaunch", **vars(each) | {"ops": "\n".join(each.ops)})

    def place(each: Place) -> int:
        return writer.table("PlanPlace", **each._asdict())

    root = writer.table(
        "CompiledPlan",
        version=VERSION,
        source=plan.source,
        sequence=list(map(launch, plan.sequence)),
        stages=list(map(launch, plan.stages)),
        constant_bytes=plan.constants.nbytes,
        arena_bytes=plan.arena_bytes,
        header_bytes=plan.header_bytes,
        inputs=list(map(place, plan.inputs)),
        frames=[writer.table("PlanFrame", **frame._asdict()) for frame in plan.frames],
        outputs=list(map(place, plan.outputs)),
        checks=plan.checks,
        has_alarm=plan.has_alarm,
    )
    head = writer.finish(root, _PLAN)
    return [head, bytes(-len(head) % PAGE), plan.constants.data]


def read_plan(content: memoryview) -> Plan:
    """Raises ModelError unless it is a plan of this version. Constants that begin a page are used where they are."""
    with _reading(content, "CompiledPlan", _PLAN) as root:
        size = root.scalar("constant_bytes")
        constants = np.frombuffer(content[-size:], np.uint8)
        if constants.ctypes.data % PAGE:
            stored, constants = constants, aligned_zeros(size)[:size]
            constants[:] = stored
        return Plan(
            source=root.text("source"),
            sequence=list(map(_launch, root.tables("sequence", "PlanLaunch"))),
            stages=list(map(_launch, root.tables("stages", "PlanLaunch"))),
            constants=constants,
            arena_bytes=root.scalar("arena_bytes"),
            header_bytes=root.scalar("header_bytes"),
            inputs=list(map(_place, root.tables("inputs", "PlanPlace"))),
            frames=list(map(_frame, root.tables("frames", "PlanFrame"))),
            outputs=list(map(_place, root.tables("outputs", "PlanPlace"))),
            checks=root.scalar("checks"),
            has_alarm=root.scalar("has_alarm"),
        )


def write_survey(costs: Mapping[bytes, Cost]) -> bytes:
    writer, numbers = TableWriter(), [number for cost in costs.values() for number in cost]
    return writer.finish(writer.table("Survey", version=VERSION, fingerprints=b"".join(costs), costs=numbers), _SURVEY)


def read_survey(content: memoryview) -> dict[bytes, Cost]:
    """Raises ModelError unless it is a survey of this version."""
    with _reading(content, "Survey", _SURVEY) as root:
        pairs = zip(
            root.array("fingerprints").reshape(-1, _FINGERPRINT_BYTES),
            root.array("costs").reshape(-1, 2).tolist(),
            strict=True,
        )
        return {fingerprint.tobytes(): Cost(*map(int, cost)) for fingerprint, cost in pairs}


@contextlib.contextmanager
def _reading(content: memoryview, kind: str, identifier: bytes) -> Iterator[Table]:
    with reading(content, kind, identifier, "cache entry") as root:
        if (version := root.scalar("version")) != VERSION:
            raise ModelError(f"the cache entry has version {version}, and only {VERSION} is known")
        yield root


def _launch(table: Table) -> Launch:
    sizes, numbers = (table.scalar("groups"), table.scalar("group_size")), tuple(table.array("numbers").tolist())
    return Launch(table.text("kernel"), *sizes, numbers, table.text("name"), tuple(table.text("ops").splitlines()))


def _frame(table: Table) -> Frame:
    shape, strides = (tuple(table.array(name).tolist()) for name in ("shape", "strides"))
    size, offset = table.scalar("size"), table.scalar("offset")
    return Frame(table.scalar("input"), size, offset, shape, strides, table.array("fill").tobytes())


def _place(table: Table) -> Place:
    return Place(table.scalar("region"), table.scalar("offset"))
