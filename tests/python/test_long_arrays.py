"""Long float32 sums keep their accuracy, and large arrays of zeros cost no memory."""

import numpy as np

import tilestitch as ts


def sums(x):
    return x.sum(axis=1), x.std(axis=1), np.linalg.norm(x, axis=1), x[0] @ x[0], x[:, ::2].sum()


def test_long_sums_do_not_drift():
    data = 300 + np.random.default_rng(0).random(2**23, np.float32) / 64
    for dynamic, shapes in ((True, [(1, -1), (16, -1), (2**20, -1)]), (None, [(8, -1)])):
        compiled = ts.jit(sums, dynamic=dynamic)
        for shape in shapes:
            x = data.reshape(shape)
            got = compiled(x)
            for i, (ours, exact) in enumerate(zip(got, sums(x.astype(float)), strict=True)):
                # The spread of nearly equal numbers feels the last bit of their mean.
                rtol = 5e-7 if i != 1 else 1e-3 if x.shape[1] > 8 else 0.1
                np.testing.assert_allclose(ours, exact, rtol, err_msg=f"{i} {shape}")
            with ts.options(threads=1):
                assert all(map(np.array_equal, got, compiled(x)))


def test_large_zeros_are_zero_each_time_and_touch_no_page(run):
    printed = run(
        """
        def peak():
            return next(int(l.split()[1]) for l in open("/proc/self/status") if "VmHWM" in l)
        @ts.jit
        def f(n, at):
            table, other = np.zeros((n, 3), np.float32), np.zeros((n, 3), np.int8)
            table[at] += 1
            return table, other
        f(10, 0)
        before = peak()
        for _ in range(4):
            table, other = f(10_000_001, 7)
            assert table[7].tolist() == [1] * 3 and not table[[0, 5_000_000, -1]].any()
            assert not other[[0, -1]].any()
            table[[0, 5_000_000, -1]] = other[[0, -1]] = 9
            del table, other
        print((peak() - before) // 1024)
        """
    )
    assert int(printed) < 40
