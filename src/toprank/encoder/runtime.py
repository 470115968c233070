"""ONNX Runtime, with the telemetry that it sends by default turned off."""

import os
from pathlib import Path
from typing import Any


def open_session(model: Path | bytes, threads: int = 1) -> Any:
    """The only place that imports ONNX Runtime, which reads the variable as it loads. Workers come here too."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    # The variable does not reach Windows's own tracing, nor a process that had loaded the library already.
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Windows come in many shapes, and a memory plan kept for each would add up.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
