#!/usr/bin/env bash
# Times and trains on a GPU machine that has JAX and PyTorch but no TensorFlow.
#
#   benchmarks/gpu.sh export FOLDER ARCHIVE [NAME...]   where TensorFlow is; then copy FOLDER over
#   benchmarks/gpu.sh time FOLDER                       on the GPU machine
#   benchmarks/gpu.sh replay FOLDER NAME [FLAG...]      there too: benchmarks.replay on FOLDER/NAME
#
# ARCHIVE is a tar file of the folder cifar10_jpeg. With no NAME, export writes what time needs.
# Run it in the clone; $PYTHON is the interpreter.
set -euo pipefail
(($# >= 2)) || { sed -n '2,9s/^# \?//p' "$0" >&2; exit 2; }
python=${PYTHON:-python3} action=$1 folder=$2
methods=(pseudo_label fixmatch)

flags_of() {
  local reference="--train_kimg=8192 --nocorrect_averages"
  case $1 in
  reference) echo "pseudo_label $reference --nomask_per_example" ;;
  reference_masked) echo "pseudo_label $reference" ;;
  mean_teacher | pi_model) echo "$1 $reference" ;;
  fast) echo "adamatch --preset=fast --train_kimg=${FAST_KIMG:-4096} --report_kimg=256" ;;
  *) echo "$1" ;;
  esac
}

if [[ $action == export ]]; then
  mkdir -p "$folder"
  cp "$3" "$folder/data.tar"
fi
data=$(mktemp -d)
trap 'rm -rf "$data"' EXIT
tar -xf "$folder/data.tar" -C "$data"
export ML_DATA=$data XDG_CACHE_HOME=$data

case $action in
export)
  (($# == 3)) || methods=("${@:4}")
  for name in "${methods[@]}"; do
    read -ra flags <<<"$(flags_of "$name")"
    "$python" -m benchmarks.export "$folder/$name" "${flags[@]}" --dataset=cifar10_jpeg.3@250-5000
  done
  ;;
time)
  for method in "${methods[@]}"; do
    "$python" -m benchmarks.replay "$folder/$method" --minutes="${MINUTES:-2}"
    for layout in "" --channels_last; do
      echo "PyTorch $method $layout: $("$python" -m benchmarks.torch_baseline "$method" $layout)"
    done
  done
  ;;
replay)
  "$python" -m benchmarks.replay "$folder/$3" "${@:4}"
  ;;
*)
  echo "error: $action is not export, time or replay." >&2
  exit 2
  ;;
esac
