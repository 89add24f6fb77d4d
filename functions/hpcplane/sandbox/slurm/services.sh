#!/bin/sh
# Brings the machine's daemons in line with /etc/slurm. Usage: services.sh yes|no NODE...
# The first argument says whether there is accounting.
set -eu
accounting=$1
shift

until_it_works() {
    for _ in $(seq 400); do
        "$@" >/dev/null 2>&1 && return
        sleep 0.05
    done
    tail -n 3 /var/log/slurm*.log >&2
    "$@" >&2
}
ended() { [ ! -d "/proc/$1" ]; }

if [ ! -S /run/munge/munge.socket.2 ]; then
    mkdir -p /etc/munge /var/lib/munge /var/log/munge /var/lib/slurm
    mungekey
    munged
fi

if [ "$accounting" = yes ] && [ ! -d /var/lib/mysql ]; then
    # Small, since these files are in memory.
    database="--no-defaults --user=root --datadir=/var/lib/mysql --innodb-log-file-size=8M"
    # shellcheck disable=SC2086  # One word for each option.
    mariadb-install-db $database --skip-test-db --force >/var/log/slurm-database.log 2>&1
    # shellcheck disable=SC2086
    mariadbd $database --socket=/run/mysql.sock --bind-address=127.0.0.1 --skip-grant-tables \
        --innodb-buffer-pool-size=32M </dev/null >/var/log/slurm-database.log 2>&1 &
    until_it_works test -S /run/mysql.sock
    chmod 600 /etc/slurm/slurmdbd.conf
    slurmdbd
    until_it_works sacctmgr show cluster
fi

# Jobs outlive both daemons.
for file in /run/slurmctld.pid /run/slurmd-*.pid; do
    [ -s "$file" ] || continue
    pid=$(cat "$file")
    kill "$pid" 2>/dev/null || true
    stopping="${stopping-} $pid"
done
for pid in ${stopping-}; do
    until_it_works ended "$pid"
done
slurmctld
until_it_works scontrol show config
for node; do
    mkdir -p "/var/lib/slurmd-$node"
    slurmd -N "$node" || { tail -n 3 "/var/log/slurmd-$node.log" >&2 && exit 1; }
done
