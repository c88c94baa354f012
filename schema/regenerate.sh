#!/bin/sh
# Regenerates the Python bindings of the .fbs files in this folder. The committed ones come from flatc 2.0.8.
set -eu
cd "$(dirname "$0")"
flatc --python --gen-onefile -o "${1:-../delegate/flatbuffer/generated}" ./*.fbs
