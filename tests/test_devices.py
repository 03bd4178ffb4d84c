import socket
import subprocess
import sys

import numpy as np
import on_devices
import pytest

import pnpjax as pj


@pytest.fixture(scope="module")
def single_device_results(unoptimized):
    return on_devices.run_workloads()


def start_worker(*arguments):
    return subprocess.Popen([sys.executable, on_devices.__file__, *map(str, arguments)])


def assert_results_match(process, path, expected, device_indices):
    assert process.wait(timeout=300) == 0
    actual = np.load(path)
    assert actual["device_indices"].tolist() == device_indices
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, rtol=1e-5, atol=1e-6, err_msg=name)


@pytest.mark.quick
def test_four_devices_match_single_device(single_device_results, tmp_path):
    path = tmp_path / "result.npz"
    assert_results_match(start_worker(path), path, single_device_results, [0, 0, 1, 1, 2, 2, 3, 3])


def test_two_processes_match_single_device(single_device_results, tmp_path, request):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    paths = [tmp_path / f"{index}.npz" for index in range(2)]
    processes = [start_worker(path, address, index) for index, path in enumerate(paths)]
    for process in processes:
        request.addfinalizer(process.kill)
    for process, path in zip(processes, paths, strict=True):
        assert_results_match(process, path, single_device_results, [0, 0, 0, 0, 1, 1, 1, 1])


@pytest.mark.parametrize("batch", [(np.ones(2), np.ones(3)), 1.0, np.ones((0, 2))])
def test_map_rejects_inconsistent_batch_lengths(batch):
    with pytest.raises(pj.InputError, match="first axes"):
        pj.parallel.map(lambda item: item, batch)
