#!/bin/bash
# Runs the table's steps: once or always, a title, a command. A failure blocks the agent.
# It stops after step number $4, if that is given.
set -u
table=$1 state=$2 log=$3 last=${4-}
PATH=${0%/*}:$PATH
export HOME=${HOME:-/root}
if [[ -e ${table%/*}/environment ]]; then
  while IFS= read -r pair; do export "${pair?}"; done <"${table%/*}/environment"
fi
mkdir -p -- "$state" && exec 4>"$state/lock" && flock 4 || exit
if [[ -e $state/failed ]]; then
  cat -- "$state/failed" >&2
  exit 1
fi
touch -- "$log" && chmod 600 -- "$log"
number=0
while [[ $number != "$last" ]] && IFS= read -r -u 3 row; do
  mapfile -t -d $'\t' words < <(printf '%s\t' "$row")
  done=$state/done.$((++number))
  [[ ${words[0]} == once && -e $done ]] && continue
  printf '== %s\n' "${words[1]}" >>"$log"
  if timeout -k 10 3600 "${words[@]:2}" </dev/null >>"$log" 2>&1 3<&- 4>&-; then
    : >"$done"
  else
    printf 'hpcplane: %s failed with status %s, so this node takes no jobs. See %s, or delete %s and run "shutdown -c" to try again.\n' \
      "${words[1]}" $? "$log" "$state/failed" >"$state/failed"
    # This reaches the console output, which outlives the node.
    tail -n 40 -- "$log" | cat - "$state/failed" >&2
    shutdown -P +30
    exit 1
  fi
done 3<"$table"
