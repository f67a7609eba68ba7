#!/usr/bin/env bash
# Installs the wheel in dist/ in a new environment, and uses it with no system compiler.
# Usage: run.sh PYTHON
set -euo pipefail
cd "$(dirname "$0")/../.."

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
"$1" -m venv "$folder/a venv"
tag=$("$1" -c 'import sys; print("cp%d%d" % sys.version_info[:2])')
wheel=$(ls -t dist/tilestitch-*-"$tag"-*manylinux*.whl | head -1)
"$folder/a venv/bin/pip" install --quiet --only-binary :all: "$wheel[compiler]"
env -i HOME="$folder" PATH="$folder/a venv/bin" python tests/wheel/check_installed.py
