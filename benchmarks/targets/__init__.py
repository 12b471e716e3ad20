"""Targets with exact answers, by name. Each is built when called, since some take a quadrature."""

from benchmarks.targets import cones, curved, discrete, edges, modes, necks, scales, spikes

TARGETS = {
    build.__name__: build
    for kind in (edges, scales, curved, modes, discrete, necks, cones, spikes)
    for build in kind.TARGETS
}
