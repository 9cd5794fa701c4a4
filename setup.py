"""Packaging. The settings of ruff, mypy and pytest are in pyproject.toml."""

from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="fewlabels",
    version="0.1.0",
    description="Semi-supervised image classification in TensorFlow 2",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    license_files=["LICENSE", "NOTICE"],
    python_requires=">=3.11",
    packages=find_packages(include=["algorithms*", "fewlabels", "libml*"]),
    package_data={
        "libml.augment": ["*.csv"],
        "libml.sweeps": ["*.sbatch"],
        "libml.sweeps.published": ["*.csv", "*.toml"],
        "libml.labelling.app": ["static/*"],
        "libml.labelling": ["static/*"],
        "libml.labelling.offline": ["*.html"],
        "libml.inference.export": ["*.jinja"],
        "libml.store": ["*.json"],
        "libml.report": ["*.html"],
    },
    install_requires=[
        "absl-py",
        "ai-edge-litert",
        "filelock>=4.7",
        "flask>=3",
        "flatbuffers",
        "huggingface_hub",
        "imagecodecs",  # tifffile's compressions, and PNGs of 16-bit colour.
        "importlib_resources",  # tensorflow-datasets needs it to download, and does not declare it.
        "jinja2",
        "keras>=3.15",
        "matplotlib",
        "ml_dtypes",
        "numpy>=2.2",
        "openpyxl",
        "Pillow>=11.3",
        "pyarrow",
        "safetensors",
        "scikit-learn",
        "scipy",
        "sentencepiece",
        "tensorboard",
        "tensorflow>=2.22",
        "tensorflow-datasets>=4.9.10",
        "threadpoolctl",
        "tifffile",
        "tqdm",
        "waitress>=3.0.1",
    ],
    extras_require={
        # cuDNN 9.11 drops the cards below compute capability 7.5, such as the V100.
        "gpu": ["tensorflow[and-cuda]>=2.22", "nvidia-cudnn-cu12<9.11"],
        "dicom": ["pydicom>=3", "pylibjpeg[libjpeg,openjpeg]>=2"],
        "heic": ["pillow-heif"],
        "onnx": ["onnxruntime", "tf2onnx>=1.17"],
        "test": [
            "hypothesis",
            "mediapipe",
            "onnxruntime",
            "opencv-contrib-python<5",  # MediaPipe needs this one. Exports are for OpenCV 4.
            "pillow-heif",
            "playwright",
            "pydicom>=3",
            "pylibjpeg[libjpeg,openjpeg]>=2",
            "pytest",
            "pytest-xdist",
            "tf2onnx>=1.17",
            "websockets>=15",
        ],
        "bench": ["torch==2.13.0", "torchvision", "transformers"],
        "lint": ["import-linter", "mypy", "ruff", "types-waitress"],
    },
    entry_points={"console_scripts": ["fewlabels = libml.cli:main"]},
)
