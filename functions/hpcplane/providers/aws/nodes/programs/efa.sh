#!/bin/bash
# Sees that each EFA interface has its device, and installs the driver if the image lacks it.
set -u
last=$1
ready() {
  modprobe -a efa ib_uverbs
  udevadm settle
  [[ -e $last ]]
}
ready && exit
work=$(mktemp -d) && cd -- "$work" || exit
command -v tar >/dev/null || hpcplane-packages tar '' || exit
curl -fsSL --retry 5 -o efa.tar.gz https://efa-installer.amazonaws.com/aws-efa-installer-latest.tar.gz &&
  tar -xzf efa.tar.gz && (cd aws-efa-installer && ./efa_installer.sh -y --minimal)
rm -rf -- "$work"
ready || { echo "There is no $last. Use an image that has the EFA driver."; exit 1; }
