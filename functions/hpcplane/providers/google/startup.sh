#!/bin/bash
set -eu

# A node whose set-up failed must take no jobs. Slurm does not know the login nodes.
finish() {
  local status=$?
  if [ "$status" -ne 0 ]; then
    scontrol update "nodename=$(hostname -s)" state=drain "reason=startup script failed" || true
  fi
  rm -rf "$work"
  exit "$status"
}
work=$(mktemp -d)
trap finish EXIT

# MOUNTED ROOT: keeps a file system's top within reach, even once MOUNTED is mounted over.
keep_root() {
  mountpoint -q "$1"
  mkdir -p "$2"
  mountpoint -q "$2" || mount --bind "$1" "$2"
  mount --make-private "$2"
}

# FOLDER PATH ro|rw
bind_folder() {
  mkdir -p "$1" "$2"
  mount --bind "$1" "$2"
  if [ "$3" = ro ]; then mount -o remount,bind,ro "$2"; fi
}

# ARGUMENT...
run_file() {
  chmod 700 "$work/script"
  "$work/script" "$@" </dev/null
}

# URL SHA256 ARGUMENT...
run_url() {
  case $1 in
    gs://*)
      # A new grant takes minutes to spread. A login node's script gets five in all.
      local tries=12
      until gcloud storage cp "$1" "$work/script"; do
        ((--tries)) || return 1
        sleep 15
      done
      ;;
    *) curl --fail --silent --show-error --location --globoff --proto =https --retry 5 \
      --output "$work/script" "$1" ;;
  esac
  if [ -n "$2" ]; then echo "$2  $work/script" | sha256sum --check --quiet; fi
  shift 2
  run_file "$@"
}

# TEXT
run_text() {
  printf '%s' "$1" >"$work/script"
  run_file
}

