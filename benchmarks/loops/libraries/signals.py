"""Signal processing and audio."""

import math

import numpy as np
from loops import loop, outer, square


def sos_filter(sections, x):
    """A cascade of biquads, in transposed direct form II, on each channel."""
    n_channels, n_samples = x.shape
    n_sections = sections.shape[0]
    y = np.empty_like(x)
    for channel in outer(n_channels):
        state = np.zeros((n_sections, 2))
        for t in range(n_samples):
            value = x[channel, t]
            for s in range(n_sections):
                filtered = sections[s, 0] * value + state[s, 0]
                state[s, 0] = sections[s, 1] * value - sections[s, 4] * filtered + state[s, 1]
                state[s, 1] = sections[s, 2] * value - sections[s, 5] * filtered
                value = filtered
            y[channel, t] = value
    return y


def sinc_resample(x, ratio, window, window_delta, precision):
    """Band-limited interpolation, from a table of one wing of the filter."""
    n_in = x.shape[0]
    y = np.zeros(int(n_in * ratio), x.dtype)
    scale = min(1.0, ratio)
    step = int(scale * precision)
    for t in outer(y.shape[0]):
        position = t / ratio
        n = int(position)
        fraction = scale * (position - n)
        offset = int(fraction * precision)
        eta = fraction * precision - offset
        for i in range(min(n + 1, (len(window) - offset) // step)):
            weight = window[offset + i * step] + eta * window_delta[offset + i * step]
            y[t] += weight * x[n - i]
        fraction = scale - fraction
        offset = int(fraction * precision)
        eta = fraction * precision - offset
        for k in range(min(n_in - n - 1, (len(window) - offset) // step)):
            weight = window[offset + k * step] + eta * window_delta[offset + k * step]
            y[t] += weight * x[n + k + 1]
    return y


def viterbi(log_likelihood, log_transition, log_start):
    """The most likely path through a hidden Markov model."""
    n_steps, n_states = log_likelihood.shape
    value = np.zeros((n_steps, n_states))
    pointer = np.zeros((n_steps, n_states), np.uint16)
    value[0] = log_likelihood[0] + log_start
    for t in range(1, n_steps):
        scores = value[t - 1] + log_transition.T
        for j in range(n_states):
            pointer[t, j] = np.argmax(scores[j])
            value[t, j] = log_likelihood[t, j] + scores[j, pointer[t, j]]
    path = np.zeros(n_steps, np.uint16)
    path[-1] = np.argmax(value[-1])
    for t in range(n_steps - 2, -1, -1):
        path[t] = pointer[t + 1, path[t + 1]]
    return path, value[-1, path[-1]]


def local_maxima(x, height):
    """The middle of each peak, which may be flat."""
    peaks = np.empty(len(x) // 2, np.int64)
    found = 0
    i = 1
    last = len(x) - 1
    while i < last:
        if x[i - 1] < x[i]:
            ahead = i + 1
            while ahead < last and x[ahead] == x[i]:
                ahead += 1
            if x[ahead] < x[i]:
                if x[i] >= height:
                    peaks[found] = (i + ahead - 1) // 2
                    found += 1
                i = ahead
        i += 1
    return peaks[:found]


def lomb_scargle(times, values, frequencies):
    """The periodogram of unevenly spaced samples."""
    power = np.empty_like(frequencies)
    for i in outer(frequencies.shape[0]):
        xc = xs = cc = ss = cs = 0.0
        for j in range(times.shape[0]):
            c = math.cos(frequencies[i] * times[j])
            s = math.sin(frequencies[i] * times[j])
            xc += values[j] * c
            xs += values[j] * s
            cc += c * c
            ss += s * s
            cs += c * s
        angle = 0.5 * math.atan2(2 * cs, cc - ss)
        c_tau, s_tau = math.cos(angle), math.sin(angle)
        cross = 2 * c_tau * s_tau * cs
        power[i] = 0.5 * (
            (c_tau * xc + s_tau * xs) ** 2 / (c_tau**2 * cc + cross + s_tau**2 * ss)
            + (c_tau * xs - s_tau * xc) ** 2 / (c_tau**2 * ss - cross + s_tau**2 * cc)
        )
    return power


def filter_and_channels(r, n=100_000):
    sections = [[0.1, 0.2, 0.1, 1, -1.1 - 0.1 * s, 0.4 + 0.12 * s] for s in range(4)]
    return np.array(sections), r.standard_normal((8, n))


def audio_and_window(r, n=100_000):
    zeros, precision = 16, 512
    taps = zeros * precision
    window = np.sinc(np.linspace(0, zeros, taps + 1)) * np.kaiser(2 * taps + 1, 8.5)[taps:]
    delta = np.diff(window, append=window[-1])
    return r.standard_normal(n, np.float32), 16_000 / 22_050, window, delta, precision


def markov_model(r, n=5000):
    states = 32
    transition, start = r.dirichlet(np.ones(states), states), r.dirichlet(np.ones(states))
    return np.log(r.random((n, states))), np.log(transition), np.log(start)


def noisy_wave(r, n=2_000_000):
    return np.round(np.sin(np.arange(n) / 20) + 0.1 * r.standard_normal(n), 2), 0.5


def uneven_samples(r, n=800):
    times = np.sort(100 * r.random(n))
    return times, np.sin(2 * times) + r.standard_normal(n), np.linspace(0.1, 10, n)


CASES = [
    loop(sos_filter, filter_and_channels, 0.9),
    loop(sinc_resample, audio_and_window, 0.9, tolerance=1e-5),
    loop(viterbi, markov_model, 0.9, parallel=False),
    loop(local_maxima, noisy_wave, 0.9, parallel=False),
    loop(lomb_scargle, uneven_samples, 0.9, work=square),
]
