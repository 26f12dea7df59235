"""Integer instructions, against the ISA's definitions in Python's unbounded integers."""

import numpy as np
import pytest


def samples(name, seed):
    dtype = np.dtype(f"{'i' if name[0] == 's' else 'u'}{int(name[1:]) // 8}")
    rng, limits = np.random.default_rng(seed), np.iinfo(dtype)
    edges = np.array([0, 1, 2, 7, limits.min, limits.max, limits.min + limits.max], dtype)
    return np.concatenate(
        [rng.choice(edges, 128), rng.integers(limits.min, limits.max, 128, dtype)]
    )


def counts(seed):
    return np.random.default_rng(seed).integers(0, 80, 256, np.uint32)


def check(evaluate, opcode, bits, definition, *inputs, **options):
    expected = [
        definition(*row) % 2**bits for row in zip(*(x.tolist() for x in inputs), strict=True)
    ]
    assert evaluate(opcode, f"u{bits // 8}", *inputs, **options).tolist() == expected


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@pytest.mark.parametrize("name", ["u16", "s16", "u32", "s32", "u64", "s64"])
def test_arithmetic(evaluate, name):
    bits, (a, b, c) = int(name[1:]), (samples(name, seed) for seed in range(3))
    for opcode, definition in {
        "add": lambda a, b: a + b,
        "sub": lambda a, b: a - b,
        "mul.lo": lambda a, b: a * b,
        "mul.hi": lambda a, b: a * b >> bits,
        "min": min,
        "max": max,
        "div": lambda a, b: quotient(a, b) if b else -1,
        "rem": lambda a, b: a - quotient(a, b) * b if b else -1,
    }.items():
        check(evaluate, f"{opcode}.{name}", bits, definition, a, b)
    check(evaluate, f"mad.hi.{name}", bits, lambda a, b, c: (a * b >> bits) + c, a, b, c)
    check(evaluate, f"sad.{name}", bits, lambda a, b, c: abs(a - b) + c, a, b, c)
    check(evaluate, f"shr.{name}", bits, lambda a, n: a >> n, a, counts(0))
    check(evaluate, f"shl.b{bits}", bits, lambda a, n: a << n, a, counts(0))
    if bits < 64:
        check(evaluate, f"mul.wide.{name}", 2 * bits, lambda a, b: a * b, a, b)
    assert evaluate(f"setp.lt.{name}", bool, a, b).tolist() == (a < b).tolist()


@pytest.mark.parametrize("name", ["u32", "s32", "u64", "s64"])
def test_bit_fields(evaluate, name):
    bits, a, b = int(name[1:]), samples(name, 0), samples(name, 1)

    def extract(a, start, length):
        sign = name[0] == "s" and length and a >> min(start + length - 1, bits - 1) & 1
        inside = (
            a >> start + i & 1 if i < length and start + i < bits else sign for i in range(bits)
        )
        return sum(bit << i for i, bit in enumerate(inside))

    def insert(field, base, start, length):
        mask = (2**length - 1) << start
        return base & ~mask | field << start & mask

    check(evaluate, f"bfe.{name}", bits, extract, a, counts(1), counts(2))
    check(evaluate, f"bfi.b{bits}", bits, insert, a, b, counts(1), counts(2))
    check(evaluate, f"popc.b{bits}", 32, lambda a: (a % 2**bits).bit_count(), a)
    check(evaluate, f"clz.b{bits}", 32, lambda a: bits - (a % 2**bits).bit_length(), a)
    check(evaluate, f"bfind.{name}", 32, lambda a: max(a, ~a).bit_length() - 1, a)
    check(evaluate, f"brev.b{bits}", bits, lambda a: int(f"{a % 2**bits:0{bits}b}"[::-1], 2), a)


def signed(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1) if bits else 0


def test_word_operations(evaluate):
    a, b, c = (samples("u32", seed) for seed in range(3))
    n = counts(3)
    check(evaluate, "shf.l.wrap.b32", 32, lambda a, b, n: (b << 32 | a) << n % 32 >> 32, a, b, n)
    check(evaluate, "shf.r.clamp.b32", 32, lambda a, b, n: (b << 32 | a) >> min(n, 32), a, b, n)
    check(evaluate, "lop3.b32", 32, lambda a, b, c: a & b | ~c, a, b, c, tail=", 0xD5")
    check(evaluate, "szext.wrap.s32", 32, lambda a, n: signed(a, n % 32), a, n)
    check(evaluate, "szext.clamp.u32", 32, lambda a, n: a % 2**n, a, n)
    check(evaluate, "bmsk.clamp.b32", 32, lambda at, n: (2**n - 1) << at, counts(4), n)
    check(evaluate, "mul24.hi.s32", 32, lambda a, b: signed(a, 24) * signed(b, 24) >> 16, a, b)

    def dp4a(a, b, c):
        return c + sum(signed(a >> at, 8) * (b >> at & 255) for at in (0, 8, 16, 24))

    def dp2a(a, b, c):
        return c + sum(signed(a >> 16 * i, 16) * signed(b >> 16 + 8 * i, 8) for i in (0, 1))

    check(evaluate, "dp4a.s32.u32", 32, dp4a, a, b, c)
    check(evaluate, "dp2a.hi.s32.s32", 32, dp2a, a, b, c)


@pytest.mark.parametrize(
    ("mode", "selector", "expected"),
    [
        ("", 0x5410, 0x554411F0),
        ("", 0x7632, 0x77663322),
        ("", 0x8880, 0xFFFFFFF0),
        (".f4e", 1, 0x44332211),
        (".b4e", 0, 0x556677F0),
        (".rc8", 2, 0x22222222),
        (".ecl", 1, 0x33221111),
        (".ecr", 1, 0x111111F0),
        (".rc16", 1, 0x33223322),
    ],
)
def test_permute(evaluate, mode, selector, expected):
    inputs = np.array([[0x332211F0], [0x77665544], [selector]], np.uint32)
    assert evaluate(f"prmt.b32{mode}", np.uint32, *inputs)[0] == expected


@pytest.mark.parametrize(("op", "definition"), [("add", np.add), ("sub", np.subtract)])
def test_carries_chain_two_words(launch, op, definition):
    a, b, out = samples("u64", 0), samples("u64", 1), np.zeros(256, np.uint64)
    body = f"""
        mad.wide.u32 %w0, %i, 8, %a0; mad.wide.u32 %w1, %i, 8, %a1; mad.wide.u32 %w2, %i, 8, %a2;
        ld.global.v2.u32 {{%r0, %r1}}, [%w0]; ld.global.u64 %d0, [%w1]; mov.b64 {{%r2, %r3}}, %d0;
        {op}.cc.u32 %r4, %r0, %r2; {op}c.u32 %r5, %r1, %r3;
        mov.b64 %d1, {{%r4, %r5}}; st.global.u64 [%w2], %d1;"""
    launch(body, a, b, out, threads=256)
    np.testing.assert_array_equal(out, definition(a, b))


def test_conversions_extend_by_their_own_types(evaluate):
    a, b = samples("s32", 0) >> 22, samples("s32", 1) >> 22
    check(evaluate, "cvt.s32.s8", 32, lambda a: signed(a, 8), a)
    check(evaluate, "cvt.s8.s32", 32, lambda a: signed(a, 8), a)
    check(evaluate, "cvt.u64.s32", 64, lambda a: a, a)
    check(evaluate, "cvt.sat.u8.s32", 16, lambda a: min(max(a, 0), 255), a)

    def pack(a, b, rest):
        a, b = (min(max(value, -128), 127) & 255 for value in (a, b))
        return rest << 16 | a << 8 | b

    check(evaluate, "cvt.pack.sat.s8.s32.b32", 32, pack, a, b, samples("u32", 2))


def test_unpacking_with_sinks_and_combined_predicates(results):
    out = results("""
        mov.b64 {_, %h1, _, %h2}, 0x0004000300020001; mov.b32 %r1, {%h2, %h1};
        setp.lt.u32 %p0, %t, 2; setp.eq.or.u32 %p1|%p2, %t, 0, !%p0;
        selp.b32 %r2, %r1, 0, %p1; selp.b32 %r3, 1, 0, %p2; add.u32 %r0, %r2, %r3;""")
    assert out[:3].tolist() == [0x20004, 1, 0x20005]
