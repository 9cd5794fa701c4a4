"""Compiles an export's block for an H100 that is not there, and prints its figures as JSON.

.venv/replay/bin/python -m benchmarks.deviceless FOLDER

It leaves the compiled program in FOLDER/h100.hlo. It needs JAX's CUDA plugin, and no TensorFlow.
"""

import json
import os
import sys
from pathlib import Path

from benchmarks import hlo
from benchmarks.program import DESCRIPTION
from libml.backend.nvidia import prefer_pips_compiler
from libml.utils.files import read_json

# An H100 SXM, in the fields of XLA's GpuDeviceInfoProto.
_CARD = {
    "cuda_compute_capability": "{ major: 9 }",
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 84_942_979_072,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 << 20,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 1 << 16,
    "registers_per_core_limit": 1 << 16,
    "shared_memory_per_block": 48 << 10,
    "shared_memory_per_block_optin": 227 << 10,
    "shared_memory_per_core": 228 << 10,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
}
_TARGET = (
    'platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3" '
    "dnn_version_info { major: 9 minor: 10 } "
    f"gpu_device_info {{ {' '.join(f'{name}: {value}' for name, value in _CARD.items())} }}"
)


def figures(folder: Path) -> dict[str, float | str]:
    """Those of `hlo.count`, the program's memory, and the processor time of compiling it."""
    os.environ["JAX_PLATFORMS"] = "cpu"
    prefer_pips_compiler()
    import jax
    from jax.experimental.topologies import get_topology_desc
    from jax.interpreters import mlir
    from jaxlib import xla_client

    text = read_json(folder / DESCRIPTION)["programs"]["block"]["text"]
    (card,) = get_topology_desc("", "cuda", target_config=_TARGET, topology="1x1x1").devices
    options = xla_client.CompileOptions()
    options.env_option_overrides = [("xla_gpu_autotune_level", 0)]  # Tuning runs kernels.
    before = sum(os.times()[:4])  # With its children's, since ptxas is one.
    with mlir.make_ir_context():
        module = mlir.ir.Module.parse(text)
        compiled = card.client.compile(module, xla_client.DeviceList((card,)), options)
    seconds, memory = sum(os.times()[:4]) - before, compiled.get_compiled_memory_stats()
    (folder / "h100.hlo").write_text(optimized := compiled.hlo_modules()[0].to_string())
    return hlo.count(optimized) | {
        "memory": round((memory.argument_size_in_bytes + memory.temp_size_in_bytes) / 1e9, 2),
        "compile_seconds": round(seconds),
        "jaxlib": jax.lib.__version__,
    }


if __name__ == "__main__":
    print(json.dumps(figures(Path(sys.argv[1]))))
