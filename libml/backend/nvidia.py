"""NVIDIA's driver and libraries: which are used, and what to tell a user whose card will not work.

Nothing here loads TensorFlow.
"""

import importlib.metadata
import os
import platform
import shutil
import subprocess
from pathlib import Path

_OLDEST_DRIVER = 525  # For CUDA 12.
_OLDEST_CARD, _NEWEST_GENERATION = (6, 0), 9  # The compute capabilities in TensorFlow's wheel.
_INSTALL = "pip install '.[gpu]' in the clone"


def prefer_pips_compiler() -> None:
    """Have XLA compile with pip's CUDA, unless XLA_FLAGS names another.

    Left alone it takes the first `ptxas` on the PATH, and a site's may not know the card.
    """
    flags = os.environ.get("XLA_FLAGS", "").strip()
    users_own = "xla_gpu_cuda_data_dir" in flags or flags[:2] not in ("", "--")  # Or a file's name.
    for package in importlib.metadata.distributions(name="nvidia-cuda-nvcc-cu12"):
        root = Path(str(package.locate_file("nvidia/cuda_nvcc")))
        if (root / "bin/ptxas").exists() and not users_own:
            os.environ["XLA_FLAGS"] = f"--xla_gpu_cuda_data_dir='{root}' {flags}".strip()
            # The kernels that TensorFlow compiles for itself do not read that flag.
            os.environ["PATH"] = f"{root / 'bin'}{os.pathsep}{os.environ.get('PATH', '')}"
            return


def packages() -> dict[str, str]:
    """The versions of pip's CUDA 12 packages, by short names such as cudnn."""
    return {
        name.removeprefix("nvidia-").removesuffix("-cu12"): package.version
        for package in importlib.metadata.distributions()
        if (name := (package.name or "").replace("_", "-")).startswith("nvidia-")
        if name.endswith("-cu12")
    }


def driver_version() -> str:
    """Empty if no driver answers."""
    version = _smi("--query-gpu=driver_version", "--format=csv,noheader").partition("\n")[0]
    return version if version.replace(".", "").isdigit() else ""


def cards_hidden() -> bool:
    """Whether the user has asked for no GPU."""
    return os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def card_expected() -> bool:
    """Whether the driver lists a card, and the user has not asked for none."""
    return not cards_hidden() and _smi("-L").startswith("GPU ")


def why_unseen() -> str:
    """The likeliest reason that TensorFlow sees no GPU, with its remedy."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if cards_hidden():
        return f"CUDA_VISIBLE_DEVICES is {visible!r}, which hides every card. Unset it to use them."
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "TensorFlow supports NVIDIA cards only on Linux for x86-64. On Windows, use WSL 2."
    if not (listed := _smi("-L")).startswith("GPU "):
        found = (
            f"nvidia-smi says: {listed.splitlines()[0]}" if listed else "No NVIDIA driver answers"
        )
        return f"{found.rstrip('.')}. On a cluster, run this inside a job that asks for a GPU."
    if (driver := driver_version()) and int(driver.partition(".")[0]) < _OLDEST_DRIVER:
        return f"The driver is {driver}, and CUDA 12 needs {_OLDEST_DRIVER} or later. Update it."
    if "cudnn" not in packages():
        return f"CUDA's libraries are not installed. Run {_INSTALL}."
    cards = listed.count("GPU ")
    if visible and (first := visible.partition(",")[0]).isdigit() and int(first) >= cards:
        return f"CUDA_VISIBLE_DEVICES is {visible}, but the cards are numbered 0 to {cards - 1}."
    return (
        "CUDA did not start. A site's own CUDA may be in the way: try without its module, or with "
        "LD_LIBRARY_PATH unset. TF_CPP_MIN_LOG_LEVEL=0 shows TensorFlow's own messages."
    )


def card_concern(capability: tuple[int, ...]) -> str:
    """What may keep a card of that compute capability from training; empty if nothing is known."""
    card = f"This GPU has compute capability {'.'.join(map(str, capability))}"
    if capability < _OLDEST_CARD:
        return f"{card}, and TensorFlow needs 6.0. Hide it with CUDA_VISIBLE_DEVICES."
    if capability[0] > _NEWEST_GENERATION:
        return (
            f"{card}, and TensorFlow's own kernels end at 9.0. The driver compiles them on first "
            "use, which can take half an hour, and is reported to fail on Blackwell cards. Set "
            "CUDA_CACHE_MAXSIZE=4294967296 to keep the result."
        )
    if capability < (7, 5):
        cudnn = packages().get("cudnn", "0")
        if tuple(map(int, cudnn.split(".")[:2])) >= (9, 11):
            return f"{card}, which cuDNN {cudnn} no longer supports. Run {_INSTALL} again."
    return ""


def _smi(*arguments: str) -> str:
    """What nvidia-smi prints; empty if it is missing or hangs."""
    if not (tool := shutil.which("nvidia-smi")):
        return ""
    try:
        done = subprocess.run([tool, *arguments], capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return (done.stdout or done.stderr).decode(errors="replace").strip()
