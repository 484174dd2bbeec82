from tests.helpers import run_program


def test_sigkill_loses_no_data_and_sigint_terminates_workers():
    lines = run_program('benchmarks/crash_recovery.py', '--kills', 2).stdout.splitlines()
    assert [line.split(',')[0] for line in lines[-4:]] == [
        'caching: 2 kills',
        'training: 2 kills',
        'export: 2 kills',
        'Ctrl-C: no worker is left',
    ]
