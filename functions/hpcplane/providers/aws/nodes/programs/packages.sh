#!/bin/bash
# Installs packages, given as pairs of a name and a version or nothing.
set -u
joint=-
command -v dnf >/dev/null || joint='='
wanted=()
while (($#)); do
  wanted+=("$1${2:+$joint$2}")
  shift 2 || exit
done
export DEBIAN_FRONTEND=noninteractive
# Another program may hold the package lock while the node boots.
for pause in 0 10 30 60; do
  ((pause == 0)) || sleep "$pause"
  if [[ $joint == - ]]; then
    dnf install -y "${wanted[@]}" && exit
  else
    apt-get update -q && apt-get install -qy "${wanted[@]}" && exit
  fi
done
exit 1
