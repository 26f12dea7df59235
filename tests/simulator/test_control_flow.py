"""Divergence, reconvergence, barriers, loops that never end, and calls."""

from itertools import permutations

import numpy as np
import pytest

T = np.arange(64)


def test_each_thread_takes_its_own_number_of_trips(results):
    out = results(
        """mov.u32 %r0, 0; add.u32 %r1, %i, 1;
        next: setp.eq.u32 %p0, %r1, 1; @%p0 bra done;
              add.u32 %r0, %r0, 1; and.b32 %r2, %r1, 1; setp.eq.u32 %p1, %r2, 0; @%p1 bra even;
              mad.lo.u32 %r1, %r1, 3, 1; bra next;
        even: shr.u32 %r1, %r1, 1; bra next;
        done:""",
        threads=50,
        grid=3,
    )

    def collatz(n):
        return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)

    assert out.tolist() == [collatz(n) for n in range(1, 151)]


def test_threads_reconverge_whatever_the_order_of_the_text(launch):
    blocks = [
        "head: add.u32 %r2, %t, %r1; and.b32 %r2, %r2, 1; setp.eq.u32 %p0, %r2, 0;"
        "@%p0 bra left; bra right;",
        "left: add.u32 %r0, %r0, 1; bra join;",
        "right: add.u32 %r0, %r0, 100; bra join;",
        "join: activemask.b32 %r3; add.u32 %r0, %r0, %r3; add.u32 %r1, %r1, 1;"
        "setp.lt.u32 %p1, %r1, 3; @%p1 bra head; st.global.u32 [%w0], %r0; ret;",
    ]
    counts = set()
    for order in permutations(blocks):
        out = np.zeros(64, np.int32)
        start = "mov.u32 %r0, 3; mov.u32 %r1, 0; bra head;"
        counts.add(launch(start + "\n".join(order), out).instructions)
        np.testing.assert_array_equal(out, np.where(T % 2, 201, 102))
    assert len(counts) == 1


@pytest.mark.parametrize("seed", range(20))
def test_any_graph_of_branches_gives_what_one_thread_alone_would(results, seed):
    graph = np.random.default_rng(seed).integers(0, 9, (8, 2)).tolist()
    body = "mov.u32 %r0, %i; mov.u32 %r1, 0;" + "".join(
        f"""n{at}: mad.lo.u32 %r0, %r0, 77, {at}; rem.u32 %r0, %r0, 10007; add.u32 %r1, %r1, 1;
        setp.gt.u32 %p0, %r1, 40; @%p0 bra n8;
        setp.lt.u32 %p0, %r0, 5000; @%p0 bra n{low}; bra n{high};"""
        for at, (low, high) in enumerate(graph)
    )

    def walk(value):
        at = steps = 0
        while at < 8 and steps <= 40:
            value = (value * 77 + at) % 10007
            at, steps = graph[at][value >= 5000], steps + 1
        return value

    assert results(body + "n8: bar.sync 0;", grid=2).tolist() == [walk(i) for i in range(128)]


def test_a_loop_with_two_entries(results):
    out = results("""mov.u32 %r0, %t; setp.lt.u32 %p0, %t, 9; @%p0 bra b;
        a: add.u32 %r0, %r0, 100;
        b: add.u32 %r0, %r0, 1000; setp.lt.u32 %p1, %r0, 3000; @%p1 bra a;""")
    np.testing.assert_array_equal(out, T + np.where(T < 9, 3200, 3300))


def test_indexed_branch_and_labels_in_scopes(results):
    out = results("""rem.u32 %r1, %t, 3;
        table: .branchtargets a, b, a;
        brx.idx %r1, table;
        a: { .reg .pred p; mov.u32 %r0, 5; setp.eq.u32 p, %r1, 0; @p bra out;
             add.u32 %r0, %r0, 1; out: }
        bra out;
        b: mov.u32 %r0, 9;
        out:""")
    np.testing.assert_array_equal(out, np.take([5, 9, 6], T % 3))


def test_blocks_pass_different_numbers_of_barriers(results):
    body = """mov.u32 %r0, %t; mov.u32 %r1, 0; mad.lo.u32 %r2, %t, 4, %s;
        add.u32 %r3, %t, 1; and.b32 %r3, %r3, 63; mad.lo.u32 %r3, %r3, 4, %s;
        again: st.shared.u32 [%r2], %r0; bar.sync 0; ld.shared.u32 %r0, [%r3]; bar.sync 0;
        setp.lt.u32 %p0, %r1, %b; add.u32 %r1, %r1, 1; @%p0 bra again;"""
    expected = (T + np.arange(1, 5)[:, None]) % 64
    np.testing.assert_array_equal(results(body, grid=4), expected.ravel())


def test_exited_threads_are_not_waited_for(results):
    body = """setp.lt.u32 %p0, %t, 40; @%p0 bra stay; exit;
        stay: setp.lt.u32 %p1, %t, 7; bar.red.popc.u32 %r0, 0, !%p1;"""
    np.testing.assert_array_equal(results(body), np.where(T < 40, 33, -99))


def test_threads_at_different_barriers(fault):
    body = """setp.lt.u32 %p0, %t, 32; @%p0 bra other;
        .loc 1 4 1
        bar.sync 0; ret;
        other:
        .loc 1 9 1
        bar.sync 0;"""
    message = fault("barrier", body)
    assert all(text in message for text in ("demo.ph:4", "demo.ph:9", "thread 0", "thread 32"))


@pytest.mark.parametrize(
    "body",
    [
        "@%p0 bar.sync 0;",
        "@!%p0 bra skip; bar.sync 0; skip: bar.sync 0;",
        "@%p0 shfl.sync.bfly.b32 %r0, %t, 1, 31, -1;",
        "shfl.sync.bfly.b32 %r0, %t, 1, 31, 0xFFFF;",
        "@!%p0 exit; ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%s];",
    ],
)
def test_missing_threads(fault, body):
    fault("barrier", "setp.lt.u32 %p0, %t, 16;" + body)


@pytest.mark.parametrize(
    "body",
    [
        "spin: bra spin;",
        "spin: add.u32 %r0, %r0, 1; st.u32 [%w0], %r0; setp.ne.u32 %p0, %t, 3; @%p0 bra spin;",
        "spin: ld.volatile.global.u32 %r0, [%a0]; setp.eq.u32 %p0, %r0, 0; @%p0 bra spin;",
    ],
)
def test_a_loop_that_cannot_end_is_found_at_once(fault, body):
    message = fault("timeout", f".loc 1 6 2\n{body}", np.zeros(64, np.int32))
    assert "never ends" in message and "demo.ph:6" in message


def test_other_loops_meet_the_limit(fault, results):
    body = "mov.u32 %r0, 0; spin: add.u32 %r0, %r0, 2; setp.ne.u32 %p0, %r0, {}; @%p0 bra spin;"
    assert "max_iterations" in fault("timeout", body.format(7), max_iterations=500)
    assert results(body.format(1000), max_iterations=500)[0] == 1000


def test_a_short_inner_loop_is_not_taken_for_an_endless_one(results):
    out = results("""mov.u32 %r0, 0;
        outer: mov.u32 %r1, 0;
        inner: add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 2; @%p0 bra inner;
        add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 100; @%p0 bra outer;""")
    assert (out == 100).all()


def test_a_spin_lock_among_threads_and_blocks(launch):
    lock, total = np.zeros((2, 1), np.int32)
    body = """
        spin: atom.acquire.gpu.global.cas.b32 %r0, [%a0], 0, 1;
        setp.ne.u32 %p0, %r0, 0; @%p0 bra spin;
        ld.global.u32 %r1, [%a1]; add.u32 %r1, %r1, %i; st.global.u32 [%a1], %r1;
        st.release.gpu.global.u32 [%a0], 0;"""
    launch(body, lock, total, threads=4, grid=3)
    assert total[0] == sum(range(12))


def test_functions_have_their_own_registers_and_early_returns(results, fault):
    def call(result, argument):
        return f"""{{ .param .b32 x; .param .b32 y; st.param.b32 [x], {argument};
            call (y), halve, (x); ld.param.b32 {result}, [y]; }}"""

    halve = """.func (.param .b32 result) halve(.param .b32 n) { .reg .b32 %r<2>; .reg .pred p;
        ld.param.b32 %r0, [n]; st.param.b32 [result], %r0; and.b32 %r1, %r0, 1;
        setp.eq.u32 p, %r1, 0; @p bra even; ret;
        even: shr.u32 %r0, %r0, 1; st.param.b32 [result], %r0; ret; }"""
    body = call("%r1", "%t") + call("%r0", "%r1") + "bra even; trap; even: add.u32 %r0, %r0, %r1;"
    once = np.where(T % 2, T, T // 2)
    np.testing.assert_array_equal(results(body, declarations=halve), once + once[once])
    recursive = halve.replace("even:", "even:" + call("%r0", "%r0"))
    assert "recursive" in fault("unsupported", body, declarations=recursive)


def string(name, text):
    return f".global .align 1 .b8 {name}[{len(text) + 1}] = {{{str(list(text.encode()))[1:-1]}}};"


def test_printing_is_ordered_by_block_then_time_then_thread(launch, capsys):
    declarations = string("text", "%d:%u %5.2f %llx %s%%\n") + string("word", "ok")
    call = """{ .param .b64 param0; st.param.b64 [param0], %d0;
        .param .b64 param1; st.param.b64 [param1+0], %d1; .param .b32 retval0;
        call.uni (retval0),
        vprintf, (param0, param1); ld.param.b32 %r0, [retval0]; }"""
    body = f""".local .align 8 .b8 depot[32]; cvta.global.u64 %d0, text; cvta.local.u64 %d1, depot;
        neg.s32 %r1, %b; st.v2.u32 [%d1], {{%r1, %t}}; st.f64 [%d1+8], 0d3FF8000000000000;
        mov.u64 %d2, word; st.local.v2.u64 [depot+16], {{0xABCDEF012345, %d2}};
        {call} st.local.f64 [depot+8], 2.5; {call}"""
    launch(body, threads=2, grid=2, declarations=declarations)
    assert capsys.readouterr().out.splitlines() == [
        f"{-block}:{thread} {value:5.2f} abcdef012345 ok%"
        for block in (0, 1)
        for value in (1.5, 2.5)
        for thread in (0, 1)
    ]


def test_a_failed_assertion_names_its_message_line_and_block(fault):
    body = """setp.ne.u32 %p0, %i, 70; @%p0 bra fine; mov.u64 %d0, message; mov.u64 %d1, file;
        .loc 1 12 5
        { .param .b64 a; .param .b64 b; .param .b32 c; .param .b64 d; .param .b64 e;
        st.param.b64 [a], %d0; st.param.b64 [b], %d1; st.param.b32 [c], 12;
        call.uni __assertfail, (a, b, c, d, e); }
        fine:"""
    declarations = string("message", "x < n") + string("file", "k.ph")
    message = fault("trap", body, grid=2, declarations=declarations)
    for text in ("k.ph:12: x < n", "demo.ph:12:5", "block (1, 0, 0)", "thread 6"):
        assert text in message


def test_a_trap_only_when_reached(fault, launch):
    body = "setp.eq.u32 %p0, %t, 40; @%p0 trap;"
    launch(body, threads=40)
    assert "thread 40" in fault("trap", body)
