import pytest

from metric_learning.cli.main import main


@pytest.mark.parametrize(
    ("lines", "status"),
    [
        ("kpis\ttrain_cost\t1.019\nkpis\ttest_recall\t0.883", 0),
        ("kpis\ttrain_cost\t0.2\nkpis\ttest_recall\t1", 0),
        ("kpis train_cost 9\r\nkpis train_cost 1\r\nkpis test_recall 0.9\r\n", 0),
        ("kpis\ttrain_cost\t1.021\nkpis\ttest_recall\t0.9", 1),
        ("kpis\ttrain_cost\t1\nkpis\ttest_recall\t0.881", 1),
        ("kpis\ttrain_cost\tnan\nkpis\ttest_recall\t0.9", 1),
        ("kpis\ttrain_cost\t1", 1),
        ("kpis\ttrain_cost\t1,0", 2),
        ("", 2),
    ],
)
def test_a_log_against_a_baseline(lines, status, tmp_path):
    log, baseline = tmp_path / "log", tmp_path / "baseline"
    baseline.write_text("kpis\ttrain_cost\t1.0\nkpis\ttest_recall\t0.9\n")
    log.write_text(f"other output\n{lines}")
    assert main(["kpis", "--log", str(log), "--baseline", str(baseline)]) == status
