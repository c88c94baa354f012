"""Plans and surveys as the bytes that schema/compiled.fbs describes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping

from delegate.alignment import zeroed_pages
from delegate.compiler.plan import Code, Cost, InputPadding, Launch, Place, Plan, Weight
from delegate.errors import ModelError
from delegate.flatbuffer.tables import Table, TableWriter, reading

VERSION = 3
_PLAN, _SURVEY = b"DPLN", b"DSUR"
_FINGERPRINT_BYTES = 32


def write_plan(plan: Plan) -> list[bytes | memoryview]:
    """In parts, so that the constants are not copied."""
    writer, code = TableWriter(len(plan.source)), plan.code

    def launch(each: Launch) -> int:
        return writer.table("PlanLaunch", **vars(each) | {"ops": "\n".join(each.ops)})

    def place(each: Place) -> int:
        return writer.table("PlanPlace", **each._asdict())

    root = writer.table(
        "CompiledPlan",
        version=VERSION,
        code=[writer.table("PlanText", text=x) for x in (code.prelude, *code.functions, code.scheduler, code.kernels)],
        launches=list(map(launch, plan.launches)),
        profile_launches=list(map(launch, plan.profile_launches)),
        constant_bytes=plan.constants.nbytes,
        weights=[writer.table("PlanWeight", name=weight.name, size=weight.data.nbytes) for weight in plan.weights],
        arena_bytes=plan.arena_bytes,
        header_bytes=plan.header_bytes,
        address_table=plan.address_table,
        inputs=list(map(place, plan.inputs)),
        input_paddings=[writer.table("PlanInputPadding", **padding._asdict()) for padding in plan.input_paddings],
        outputs=list(map(place, plan.outputs)),
        states=list(map(place, plan.states)),
        checks=plan.checks,
    )
    return [writer.finish(root, _PLAN), plan.constants.data]


def read_plan(content: memoryview, find_weight: Callable[[str, int], Weight]) -> Plan:
    """Raises ModelError unless it is a plan of this version. `find_weight` takes a name and a number of bytes."""
    with _reading(content, "CompiledPlan", _PLAN) as root:
        constants = zeroed_pages(size := root.scalar("constant_bytes"))
        constants.data[:] = content[-size:]
        prelude, *functions, scheduler, kernels = (table.text("text") for table in root.tables("code", "PlanText"))
        return Plan(
            code=Code(prelude, tuple(functions), scheduler, kernels),
            launches=list(map(_launch, root.tables("launches", "PlanLaunch"))),
            profile_launches=list(map(_launch, root.tables("profile_launches", "PlanLaunch"))),
            constants=constants,
            weights=[find_weight(x.text("name"), x.scalar("size")) for x in root.tables("weights", "PlanWeight")],
            arena_bytes=root.scalar("arena_bytes"),
            header_bytes=root.scalar("header_bytes"),
            address_table=root.scalar("address_table") if "address_table" in root else None,
            inputs=list(map(_place, root.tables("inputs", "PlanPlace"))),
            input_paddings=list(map(_input_padding, root.tables("input_paddings", "PlanInputPadding"))),
            outputs=list(map(_place, root.tables("outputs", "PlanPlace"))),
            states=list(map(_place, root.tables("states", "PlanPlace"))),
            checks=root.scalar("checks"),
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
    sizes, (regions, numbers) = (
        (table.scalar("groups"), table.scalar("group_size")),
        _tuples(table, "regions", "numbers"),
    )
    ops = tuple(table.text("ops").splitlines())
    return Launch(table.text("kernel"), *sizes, regions, numbers, table.text("name"), ops)


def _input_padding(table: Table) -> InputPadding:
    (shape, strides), size, offset = _tuples(table, "shape", "strides"), table.scalar("size"), table.scalar("offset")
    return InputPadding(table.scalar("input"), size, offset, shape, strides, table.array("fill").tobytes())


def _tuples(table: Table, *names: str) -> list[tuple[int, ...]]:
    return [tuple(table.array(name).tolist()) for name in names]


def _place(table: Table) -> Place:
    return Place(table.scalar("region"), table.scalar("offset"))
