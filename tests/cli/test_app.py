import subprocess
import sys


def test_help_loads_neither_numba_nor_the_client():
    script = (
        "import sys; from esdupe.cli import app; app(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    output_words = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "enrich" in output_words
    assert not {"numba", "numpy", "elasticsearch", "elastic_transport", "fastapi"} & set(output_words)
