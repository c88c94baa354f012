#!/bin/sh
# Regenerates the Python bindings of the schemas in this folder. The committed ones come from flatc 2.0.8 and protoc 3.21.
set -eu
cd "$(dirname "$0")"
flatc --python --gen-onefile -o "${1:-../delegate/flatbuffer/generated}" ./*.fbs
protoc --python_out="${1:-../delegate/flatbuffer/generated}" litertlm_metadata.proto
protoc --python_out="${1:-../delegate/ops/flex/generated}" node_def.proto
