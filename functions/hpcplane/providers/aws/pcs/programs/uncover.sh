#!/bin/bash
# Brings back what a mount hides of the image: `bind` puts each folder on top of the shared file
# system, for this node alone, and `copy` gives it those that it lacks.
set -eu
how=$1 path=$2 root=${3:-/run/hpcplane/root}
mkdir -p -- "$root"
# A plain bind mount shows the root disk without what is mounted on it. Private, or later mounts
# would spread into it.
mountpoint -q -- "$root" || mount --bind --make-private / "$root"
for folder in "$root$path"/*/; do
  [[ -d $folder ]] || continue
  place=${folder#"$root"} place=${place%/}
  if [[ $how == bind ]]; then
    mountpoint -q -- "$place" || { mkdir -p -- "$place" && mount --bind -- "$folder" "$place"; }
  elif [[ ! -e $place ]] && new=$(mktemp -d -- "$path/.new.XXXXXX"); then
    # Other nodes do the same at this moment. The first rename wins.
    { cp -aT -- "$folder" "$new" && mv -T -- "$new" "$place"; } || rm -rf -- "$new"
  fi
done
