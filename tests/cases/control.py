import numpy as np

from delegate.graph import Model, TensorType
from delegate.ops import REGISTRY, GraphBuilder
from delegate.ops.control.hashtables import Hashtable, HashtableFind, HashtableImport, HashtableLookup, HashtableSize
from delegate.ops.control.resources import AssignVariable, ReadVariable, VarHandle
from delegate.ops.control.subgraphs import CallOnce, Composite, If, StablehloCase, While
from delegate.ops.movement.shapes import BroadcastArgs, Rank, ShapeOf
from delegate.ops.nn.text import SkipGram
from tests.support.case import Case, case, fed
from tests.support.subgraphs import call, subgraph

ADD, MUL, LESS, JOIN = (REGISTRY[name] for name in ("ADD", "MUL", "LESS", "CONCATENATION"))


def branching(op, *bodies):
    def build(builder, random, selector, x):
        branches = [subgraph([x], body) for body in bodies]
        (chosen,) = call(builder, op, [selector, x], like=[x])
        return Model([builder.finish(builder.add(ADD(), chosen, 1.0)), *branches])

    return build


def looping(step):
    def build(builder, random, turns, x):
        carried = [builder.constant(0), turns, x]
        condition = subgraph(
            carried, lambda inner, turn, turns, x: inner.add(LESS(), turn, turns, type=TensorType.BOOL)
        )
        body = subgraph(carried, lambda inner, turn, turns, x: [inner.add(ADD(), turn, 1), turns, step(inner, x)])
        return Model([builder.finish(*call(builder, While(1, 2), carried, like=carried)), condition, body])

    return build


def squared(builder, x):
    return builder.add(MUL(), x, x)


def shifted(builder, x):
    return builder.add(ADD(), x, 0.5)


def doubled_in_length(builder, x):
    return builder.add(JOIN(), x, x)


def unchanged(builder, x):
    return x


def composite_twice(builder, random, x, y):
    results = [call(builder, Composite(1, "test.square"), [value], like=[value])[0] for value in (x, y)]
    return Model([builder.finish(*results), subgraph([x], squared)])


def running_sum(builder, random, x):
    def handle(inner):
        return inner.add(VarHandle(shared_name="sum"), type=TensorType.RESOURCE)

    start = GraphBuilder()
    start.add_node(AssignVariable(), handle(start), np.full(x.shape, 2, x.type.dtype))
    builder.add_node(CallOnce(1))
    variable = handle(builder)
    (before,) = call(builder, ReadVariable(), [variable], like=[x])
    builder.add_node(AssignVariable(), variable, builder.add(ADD(), before, x))
    after = builder.add(ReadVariable(), variable, type=x.type)
    return Model([builder.finish(before, after), start.finish()])


def delayed(builder, random, x):
    """The variable is assigned an input, whose buffer the next invoke overwrites."""
    start, number = GraphBuilder(), np.array([7], np.int32)
    start.add_node(AssignVariable(), number, np.zeros(x.shape, np.float32))
    builder.add_node(CallOnce(1))
    (previous,) = call(builder, ReadVariable(), [builder.constant(number)], like=[x])
    builder.add_node(AssignVariable(), number, x)
    return Model([builder.finish(previous), start.finish()])


def table(keys, values, default):
    def build(builder, random, wanted):
        value_type = TensorType.of(values.dtype)
        handle = builder.add(Hashtable(3, wanted.type, value_type), type=TensorType.RESOURCE)
        builder.add_node(HashtableImport(), handle, keys, values)
        builder.add_node(HashtableImport(), handle, keys[:1], values[-1:])
        found = builder.add(HashtableFind(), handle, wanted, default, type=value_type)
        return [found, builder.add(HashtableSize(), handle, type=TensorType.INT64)]

    return build


def lookup(rows):
    def build(builder, random, wanted):
        found, hits = builder.add_node(HashtableLookup(), wanted, [-11, 0, 1234], rows).outputs
        found.type, hits.type = TensorType.of(rows.dtype), TensorType.UINT8
        return [found, hits]

    return build


def reading(op):
    """With a reader of the result, since the delegate leaves a constant that is an output to the interpreter."""
    return lambda builder, random, x, offset: builder.add(ADD(), builder.add(op, x, type=offset.type), offset)


def sentence(text):
    return fed(1, dtype=object, values=[text])


def choice(value, dtype=bool):
    return fed(1, dtype=dtype, values=[value])


def turns(low, high):
    return fed(dtype=np.int32, low=low, high=high)


def on_numpy(name, build, *operands, **fields):
    return Case(name, build, operands, delegated=False, **fields)


WORDS, NUMBERS = np.array([b"one", b"", "zwölf".encode(), b"one"], object), np.array([1, 0, 12, 0], np.int64)
CASE = branching(StablehloCase((1, 2, 3)), squared, unchanged, shifted)

CASES = [
    on_numpy("IF-then", branching(If(1, 2), squared, shifted), choice(True), fed(2, 3)),
    on_numpy("IF-else", branching(If(1, 2), squared, shifted), choice(False), fed(2, 3)),
    on_numpy("IF-passes-its-input-on", branching(If(1, 2), unchanged, shifted), choice(True), fed(2, 3)),
    on_numpy("IF-branches-differ-in-shape", branching(If(1, 2), squared, doubled_in_length), choice(False), fed(2, 3)),
    *(on_numpy(f"STABLEHLO_CASE-{n}", CASE, choice(n, np.int32), fed(3), resolver="AUTO") for n in (0, 2, -2, 3)),
    on_numpy("WHILE-counts", looping(shifted), turns(2, 9), fed(2, 3)),
    on_numpy("WHILE-no-turn", looping(shifted), turns(0, 0), fed(2, 3)),
    on_numpy("WHILE-grows", looping(doubled_in_length), turns(1, 5), fed(2, 3)),
    Case("STABLEHLO_COMPOSITE-two-shapes", composite_twice, (fed(2, 3), fed(5)), left_to_host=True),
    Case("STABLEHLO_COMPOSITE-called-twice", composite_twice, (fed(2, 3), fed(2, 3)), left_to_host=True),
    on_numpy("ASSIGN_VARIABLE-float", running_sum, fed(2, 3)),
    on_numpy("ASSIGN_VARIABLE-int32-scalar", running_sum, fed(dtype=np.int32)),
    on_numpy("READ_VARIABLE-numbered", delayed, fed(4)),
    on_numpy(
        "HASHTABLE-strings-to-numbers",
        table(WORDS, NUMBERS, np.array([-1], np.int64)),
        fed(2, 2, dtype=object, values=[b"one", b"two", b"", "zwölf".encode()]),
    ),
    on_numpy(
        "HASHTABLE-numbers-to-strings", table(NUMBERS, WORDS, ["?"]), fed(4, dtype=np.int64, values=[12, 5, 0, 1])
    ),
    *(
        case(label, SkipGram(*options), sentence(text), delegated=False)
        for label, options, text in [
            ("words", (1, 0, True), b"The quick  brown\tfox\n"),
            ("pairs", (2, 1, False), b"The quick brown fox jumps"),
            ("all", (3, 2, True), b"The quick brown fox jumps over"),
            ("leading-space", (1, 0, False), b" lost word kept"),
            ("too-few-words", (3, 0, True), b"two words"),
        ]
    ),
    case("stored-scalar", SkipGram(2), np.array(b"a b c", object), delegated=False),
    case(
        "fed-scalar",
        SkipGram(2),
        fed(dtype=object, values=b"a b c"),
        delegated=False,
        expected=lambda text: [np.array([b"a b", b"b c"], object)],
    ),
    *(
        on_numpy(
            f"HASHTABLE_LOOKUP-{rows.dtype}", lookup(rows), fed(5, dtype=np.int32, values=[1234, -99, -11, 5, 9999])
        )
        for rows in (np.arange(1, 7, dtype=np.float32).reshape(3, 2), WORDS[:3])
    ),
    Case("SHAPE-int32", reading(ShapeOf()), (fed(2, 1, 3), fed(3, dtype=np.int32))),
    Case("SHAPE-int64", reading(ShapeOf(TensorType.INT64)), (fed(2, 3, dtype=np.int8), fed(2, dtype=np.int64))),
    Case("RANK-three", reading(Rank()), (fed(2, 1, 3), fed(2, dtype=np.int32))),
    case("int32", BroadcastArgs(), fed(3, dtype=np.int32, values=[2, 1, 0]), [5, 1], delegated=False),
    case("int64", BroadcastArgs(), fed(1, dtype=np.int64, values=[4]), np.array([3, 1], np.int64), delegated=False),
]
