import re
from importlib import import_module
from pathlib import Path

import pytest

NAMES = """accuracy adding all commands dmp_recipes dmp_scale dmp_search dmp_speed dmp_table
fit_depth_head gpu_check hha inference ingest large names onnx_agreement onnx_speed recordings
recovery scaling search startup streaming tables training unknown_rooms verbs wrong_labels"""


def test_every_benchmark_is_listed_and_gives_help(capsys, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    main = import_module("benchmarks.__main__").main
    main([])
    summaries = dict(re.findall(r"^  (\w+) +(\S.+\.)$", capsys.readouterr().out, re.MULTILINE))
    assert sorted(summaries) == NAMES.split()

    for name, summary in summaries.items():
        with pytest.raises(SystemExit, match=r"^0$"):
            main([name, "--help"])
        shown = capsys.readouterr().out
        assert shown.startswith(f"usage: python -m benchmarks {name} ")
        assert summary in shown

    with pytest.raises(SystemExit, match="No benchmark is named 'timing'"):
        main(["timing"])
