import math

import pytest

from ollaya.settings import Address, Settings
from ollaya.util import machine
from ollaya.util.durations import BadDuration, parse_duration, timestamp
from ollaya.util.errors import InvalidInput


@pytest.mark.parametrize(
    ("given", "seconds"),
    [
        (300, 300),
        (1.5, 1.5),
        ("300", 300),
        ("5m", 300),
        ("1h30m", 5400),
        ("1.5h", 5400),
        ("300ms", 0.3),
        ("2µs", 2e-6),
        ("2μs", 2e-6),
        (0, 0),
        ("0s", 0),
        ("\x1f3\u2003", 3),
        (-1, math.inf),
        ("-5m", math.inf),
    ],
)
def test_durations(given, seconds):
    assert parse_duration(given) == pytest.approx(seconds)


@pytest.mark.parametrize(
    "given",
    ["", "5 m", "5d", "m", "nan", "inf", "1e999", "1_0", True, [], 1.9e10, 10**400, "9999999h"],
)
def test_bad_durations(given):
    with pytest.raises(BadDuration):
        parse_duration(given)


def test_timestamp():
    assert timestamp(1790242212.4185) == "2026-09-24T09:30:12.418Z"


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("", "http://127.0.0.1:11435"),
        ("0.0.0.0", "http://0.0.0.0:11435"),
        (":80", "http://127.0.0.1:80"),
        ("::1", "http://[::1]:11435"),
        ("[::1]:0", "http://[::1]:0"),
        ("https://box/ollaya/", "https://box:443/ollaya"),
    ],
)
def test_addresses(text, url):
    assert Address.parse(text).url == url


@pytest.mark.parametrize(
    "setting",
    [
        "HOST=a:b",
        "KEEP_ALIVE=soon",
        "LOAD_TIMEOUT=x",
        "MAX_QUEUE=0",
        "MAX_LOADED_MODELS=-1",
        "DEVICE=tpu",
        "THREADS=1.5",
        "REGISTRY=a/b",
        "DEFAULT_MODEL=a b",
        "PRELOAD=a,:",
        "READ_ONLY=2",
        "LOG=loud",
        "HF_ENDPOINT=ftp://x",
    ],
)
def test_a_bad_value_names_its_variable(setting):
    variable, value = f"OLLAYA_{setting}".split("=")
    with pytest.raises(InvalidInput, match=variable):
        Settings.from_environment({variable: value})


@pytest.mark.parametrize(
    ("environment", "token"),
    [
        ({"HF_TOKEN": "hub"}, "hub"),
        ({"HF_TOKEN": "hub", "HF_ENDPOINT": "https://mirror"}, None),
        (
            {"HF_TOKEN": "hub", "OLLAYA_HF_TOKEN": "own", "OLLAYA_HF_ENDPOINT": "https://mirror"},
            "own",
        ),
    ],
)
def test_the_hubs_token_never_goes_to_a_mirror(environment, token):
    assert Settings.from_environment(environment).hub_token == token


def system(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return root


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        (
            {
                "proc/self/cgroup": "0::/a/b",
                "sys/fs/cgroup/a/cpu.max": "250000 100000",
                "sys/fs/cgroup/a/b/cpu.max": "max 100000",
            },
            3,
        ),
        (
            {
                "proc/self/cgroup": "3:cpu,cpuacct:/gone",
                "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "50000",
                "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
            },
            1,
        ),
        (
            {
                "proc/self/cgroup": "3:cpu:/",
                "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1",
                "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
            },
            8,
        ),
    ],
)
def test_threads_follow_the_tightest_quota(files, cpus, tmp_path, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(8)), raising=False)
    assert machine.usable_cpus(system(tmp_path, files)) == cpus


def test_memory_follows_the_cgroup_and_counts_its_page_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_LINUX", True)
    assert (
        machine.available_memory(system(tmp_path, {"proc/meminfo": "MemAvailable:   10 kB"}))
        == 10240
    )
    group = {
        "memory.max": "5000",
        "memory.current": "4000",
        "memory.stat": "anon 1\nactive_file 200\ninactive_file 30",
    }
    system(
        tmp_path,
        {"proc/self/cgroup": "0::/"}
        | {f"sys/fs/cgroup/{name}": text for name, text in group.items()},
    )
    assert machine.available_memory(tmp_path) == 1230


def test_a_boards_name_and_features(tmp_path):
    (tmp_path / "proc/device-tree").mkdir(parents=True)
    (tmp_path / "proc/device-tree/model").write_text("Raspberry Pi 5 Model B Rev 1.0\0")
    (tmp_path / "proc/cpuinfo").write_text("Features\t: fp asimd aes fphp asimdhp asimddp\n")
    assert machine.cpu_name(tmp_path).startswith("Raspberry Pi 5 Model B Rev 1.0, ")
    assert machine.cpu_features(tmp_path) == ["asimd", "asimdhp", "asimddp"]
