"""Whole files stream."""

from tests.support.servers import OLLAYA, environment, peak_memory


def test_ten_times_the_rows_take_the_same_memory(tiny_server, tmp_path):
    peaks = []
    for count in 1000, 10_000:
        # The second column would be 20 MB if rows were kept.
        rows = (f"bug {number},{'x' * 2000}\n" for number in range(count))
        (tmp_path / "in.csv").write_text("text,notes\n" + "".join(rows))
        flags = [
            "--input",
            "in.csv",
            "--column",
            "text",
            "--output",
            f"{count}.csv",
            "--ask",
            "urgent",
        ]
        settings = environment(tmp_path, host=tiny_server.url)
        peaks.append(peak_memory([*OLLAYA, "run", "nli", *flags], cwd=tmp_path, env=settings))
        assert len((tmp_path / f"{count}.csv").read_text().splitlines()) == count + 1
    assert peaks[1] < peaks[0] + 2e6
