#!/bin/sh
# The first process of a cluster's machine, in new namespaces. Its files are in memory, but for the
# host's programs, which it can only read. All of it ends when this script's input does.
set -eu
root=/tmp
mount -t tmpfs -o mode=755 machine $root
cd $root
mkdir -p dev/shm etc/slurm home host opt proc root run/munge sys tmp var/lib var/log var/tmp
chmod 1777 dev/shm tmp var/tmp
ln -s ../run var/run

for name in usr bin sbin lib lib32 lib64; do
    if [ -L /$name ]; then
        cp -P /$name .
    elif [ -d /$name ]; then
        mkdir $name
        mount --bind -o ro /$name $name
    fi
done
for name in null zero random urandom; do
    touch dev/$name
    mount --bind /dev/$name dev/$name
done
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
for name in alternatives ld.so.cache login.defs profile skel; do
    [ ! -e /etc/$name ] || cp -a /etc/$name etc
done
printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/false >etc/passwd
printf '%s\n' root:x:0: nogroup:x:65534: >etc/group
echo '127.0.0.1 localhost login' >etc/hosts

pivot_root . host
cd /
umount -l /host
rmdir /host
echo login >/proc/sys/kernel/hostname
ip link set lo up
ip address add 127.0.0.2/8 dev lo # With only one address, Slurm resolves none.

echo ready
cat >/dev/null
# Not the last command, so that this shell stays and reaps the daemons that end.
exit 0
