#!/bin/bash
# Mounts an EBS volume, given the name that it was attached under. Formats it only if it is blank.
set -u
name=$1 path=$2
find_device() {
  local device model
  for device in "$name" "${name/sd/xvd}"; do
    [[ -b $device ]] && echo "$device" && return
  done
  command -v nvme >/dev/null || hpcplane-packages nvme-cli '' >&2
  while read -r device model; do
    [[ $model == *'Elastic Block Store'* ]] || continue
    # EBS puts the name at the start of the controller's vendor data.
    model=$(nvme id-ctrl -b "$device" | tail -c +3073 | head -c 32 | tr -d ' \0')
    [[ ${model#/dev/} == "${name#/dev/}" ]] && echo "$device" && return
  done < <(lsblk -dnpo NAME,MODEL)
  return 1
}
pauses=0
until device=$(find_device); do
  ((++pauses <= 12)) || { echo "No disk is attached as $name."; exit 1; }
  sleep 5
done
# The image may keep something else there, as at /tmp or /mnt.
lsblk -nrpo NAME "$device" | grep -qxF -- "$(findmnt -nvo SOURCE -M "$path" | tail -n 1)" && exit
blkid -p "$device"
blank=$(($? == 2))
((!blank)) || mkfs.xfs -q "$device" || exit
mkdir -p -- "$path" && mount -o noatime -- "$device" "$path" || exit
((!blank)) || chmod 1777 -- "$path"
