"""The only importer of Ray and Optuna."""

import os

# Ray reads these as it is imported, so they are set before any module of this package loads it.
_RAY_DEFAULTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.1",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
}
if not os.environ.get("RAY_ADDRESS"):
    _RAY_DEFAULTS["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # a local Ray binds to loopback
for _name, _value in _RAY_DEFAULTS.items():
    os.environ.setdefault(_name, _value)
