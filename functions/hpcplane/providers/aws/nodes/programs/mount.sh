#!/bin/bash
# Mounts a folder of a shared file system.
set -u
type=$1 source=$2 folder=$3 path=$4 options=$5 mode=${6:-1777}
# The image may keep something else there, as at /mnt. Lustre shows an address for its server.
now=$(LC_ALL=C.UTF-8 findmnt -no SOURCE -M "$path" | tail -n 1) ours=$source$folder
[[ $type == lustre ]] && now=${now##*@} ours=${ours##*@}
mountpoint -q -- "$path" && [[ ${now%/} == "${ours%/}" ]] && exit
if ! command -v "mount.$type" >/dev/null; then
  if command -v dnf >/dev/null; then nfs=nfs-utils lustre=lustre-client
  else nfs=nfs-common lustre=lustre-client-modules-$(uname -r); fi
  if [[ $type == lustre ]]; then hpcplane-packages "$lustre" ''; else hpcplane-packages "$nfs" ''; fi || exit
fi
at() {
  local from=$source$1
  [[ $type == lustre ]] && from=${from%/}
  timeout 60 mount -t "$type" -o "$3" -- "$from" "$2" && return
  # mount says nothing while it waits.
  (($? != 124)) || echo "$from does not answer. Check its name, routes and security groups."
  return 1
}
attempt() {
  local top
  at "$folder" "$path" "$options" && return
  [[ $folder != / ]] && top=$(mktemp -d) || return
  # The folder may be absent. Jobs run as any user, so by default a new one is open like /tmp.
  if at / "$top" "$options,rw"; then
    mkdir -p -- "$top${folder%/*}" && mkdir -m "$mode" -- "$top$folder"
    umount -- "$top"
  fi
  rmdir -- "$top"
  at "$folder" "$path" "$options"
}
mkdir -p -- "$path" || exit
# A new mount target's name can take minutes to resolve. Attempts that hang count by the clock.
pauses=0
until attempt; do
  ((++pauses <= 60 && SECONDS <= 900)) || exit
  sleep 10
done
