#!/bin/bash
# Mounts what the table lists. Powers the node off if it cannot, so that the node is replaced.
set -u
table=$1

mount_one() {
  local server=$1 folder=$2 path=$3 options=$4 top
  mountpoint -q -- "$path" && return
  mkdir -p -- "$path" || return
  timeout 60 mount -t nfs4 -o "$options" -- "$server:$folder" "$path" && return
  [[ $folder != / ]] || return
  # The folder may be absent. Jobs run as any user, so a new one is open like /tmp.
  top=$(mktemp -d) || return
  if timeout 60 mount -t nfs4 -o nfsvers=4.1 -- "$server:/" "$top"; then
    mkdir -p -- "$top${folder%/*}" && mkdir -m 1777 -- "$top$folder"
    umount -- "$top"
  fi
  rmdir -- "$top"
  timeout 60 mount -t nfs4 -o "$options" -- "$server:$folder" "$path"
}

# A new mount target's name can take minutes to resolve. Attempts that hang count by the clock.
pauses=0
while IFS=$'\t' read -r -u 3 server folder path options; do
  until mount_one "$server" "$folder" "$path" "$options"; do
    if ((++pauses > 60 || SECONDS > 900)); then
      printf 'hpcplane: cannot mount %s:%s on %s\n' "$server" "$folder" "$path" >&2
      systemctl poweroff --no-block
      exit 1
    fi
    sleep 10
  done
done 3<"$table"
