#!/bin/bash
# Mounts the local NVMe disks as one striped file system.
set -eu
path=$1
mountpoint -q -- "$path" && exit
mkdir -p -- "$path"
if mountpoint -q -- /opt/dlami/nvme; then
  # The Deep Learning images take the disks themselves.
  mount --bind -- /opt/dlami/nvme "$path"
else
  if ! device=$(blkid -L hpcscratch); then
    mapfile -t disks < <(lsblk -dnpo NAME,MODEL | awk '/Instance Storage/ {print $1}')
    ((${#disks[@]})) || { echo 'This node has no local NVMe disk.'; exit 1; }
    device=${disks[0]}
    if ((${#disks[@]} > 1)); then
      device=/dev/md/hpcscratch
      command -v mdadm >/dev/null || hpcplane-packages mdadm ''
      mdadm --create "$device" --run --level=0 --raid-devices="${#disks[@]}" "${disks[@]}"
    fi
    mkfs.xfs -q -K -L hpcscratch "$device"
  fi
  mount -o noatime -- "$device" "$path"
fi
chmod 1777 -- "$path"
