import os
import signal

import numpy as np
import pytest

import metrowalk as mw
from tests.parallel.conftest import COMPARISONS

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as cluster, distributed.Client(cluster) as client:
        yield client


def densities_held(client):
    def count():
        from metrowalk.sampling.workers import remote

        return len(remote._densities)

    return sum(client.run(count).values())


def test_a_client_gives_the_same_draws_and_its_data_travels_once(model, alone, assert_same, client, tmp_path):
    density, log = model.log_density, tmp_path / "log"

    class Data:
        def __getstate__(self):
            return {"array": np.zeros(10**6)}

        def __setstate__(self, state):
            with log.open("a") as file:
                print(os.getpid(), file=file)

    result = model.sample(lambda data, **point: density(**point), args=(Data(),), workers=client)
    assert_same(result, alone)
    assert 0 < result.evaluations - alone.evaluations <= COMPARISONS
    assert sorted(map(int, log.read_text().split())) == sorted(client.run(os.getpid).values())
    assert densities_held(client) == 0


def test_its_executor_resumes_a_run_and_outlives_a_killed_worker(model, alone, assert_same, client, path):
    density, fuse = model.log_density, path.with_name("fuse")
    with pytest.raises(KeyboardInterrupt):
        model.sample(model.counted(alone.evaluations - 300), checkpoint=path)

    def kills_one_worker(**point):
        try:
            fuse.touch(exist_ok=False)
        except FileExistsError:
            return density(**point)
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

    assert_same(model.sample(kills_one_worker, workers=client.get_executor(), checkpoint=path), alone)
    assert fuse.exists()


def test_an_exception_comes_back(client):
    def log_density(x):
        return {}["missing"] if x[0] > 1 else -0.5 * x[0] ** 2

    with pytest.raises(KeyError, match="called at x=") as caught:
        mw.sample(log_density, [0.0], rng=0, workers=client)
    assert not caught.value.result.converged
