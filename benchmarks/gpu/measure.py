"""Times whole calls, from Python to an idle GPU, and wraps a peer in each of PyTorch's modes."""

import time

import torch

DEVICE = "cuda"
MODES = {
    "eager": "PyTorch",
    "compile": "torch.compile",
    "graphs": "CUDA graphs",
    "compile+graphs": "Both",
}
#: Several times any GPU's last cache.
BEYOND_CACHE = 512 << 20
#: The third call is the first that Tilestitch replays.
WARM_UPS = 3


def seconds(call):
    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def measure_bandwidth():
    """Bytes read and written in a second."""
    source = torch.rand(BEYOND_CACHE, device=DEVICE)
    target = torch.empty_like(source)
    return 2 * source.nbytes / min(seconds(lambda: target.copy_(source)) for _ in range(10))


def race(rivals, reset, rounds):
    """Each rival's seconds in every round. Reading evicts the cache and leaves nothing to write."""
    filler = torch.ones(BEYOND_CACHE // 4, device=DEVICE)
    times = {name: [] for name in rivals}
    for turn in range(WARM_UPS + rounds):
        for name, call in rivals.items():
            reset(turn)
            filler.sum()
            times[name].append(seconds(call))
    return {name: each[WARM_UPS:] for name, each in times.items()}


def compiled_for(mode, function):
    return torch.compile(function, fullgraph=True, dynamic=False) if "compile" in mode else function


def captured_for(mode, call):
    """A graph reads its arguments where they were, so it pays for no copy."""
    if "graphs" not in mode:
        return call
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UPS):
            call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call()

    def replay():
        graph.replay()
        return result

    return replay
