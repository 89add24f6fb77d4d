#!/bin/bash
# Mounts the local NVMe disks as one striped file system.
set -eu
path=$1
mapfile -t disks < <(lsblk -dnpo NAME,MODEL | awk '/Instance Storage/ {print $1}')
((${#disks[@]})) || { echo 'This node has no local NVMe disk.'; exit 1; }
# The image may keep something else there, as at /tmp or /mnt.
mountpoint -q -- "$path" &&
  lsblk -nrpo NAME "${disks[@]}" | grep -qxF -- "$(findmnt -nvo SOURCE -M "$path" | tail -n 1)" && exit
# The Deep Learning images take the disks themselves, and may not have finished. Their folder is
# below /opt, which a mount can hide, so look for the device.
for _ in {1..24}; do
  device=$(findmnt -nrvo SOURCE,TARGET | awk '$2 == "/opt/dlami/nvme" {print $1; exit}')
  if [[ $device ]] || ! systemctl -q is-enabled dlami-nvme 2>/dev/null; then break; fi
  sleep 5
done
if [[ ! $device ]] && ! device=$(blkid -L hpcscratch); then
  for disk in "${disks[@]}"; do
    blkid -p "$disk" || (($? != 2)) || continue
    echo "$disk is not blank, so it cannot be scratch."
    exit 1
  done
  device=${disks[0]}
  if ((${#disks[@]} > 1)); then
    device=/dev/md/hpcscratch
    command -v mdadm >/dev/null || hpcplane-packages mdadm ''
    mdadm --create "$device" --run --level=0 --raid-devices="${#disks[@]}" "${disks[@]}"
  fi
  mkfs.xfs -q -K -L hpcscratch "$device"
fi
mkdir -p -- "$path"
mount -o noatime -- "$device" "$path"
chmod 1777 -- "$path"
