#!/bin/bash
# Keeps users from the node's role and user data: the firewall sends their requests for instance
# metadata to metadata.py. Takes that program's Region and roles, or `rules` for the firewall alone.
set -euo pipefail
real=169.254.169.254
# Only root can listen on a port below 1024.
port=911
if [[ $1 == rules ]]; then
  # Root, Slurm and agents. A directory's user is not in this file, whatever their uid.
  system=$(awk -F: '$3 < 1000 || $1 == "slurm" {print "-A hpcplane -m owner --uid-owner " $3 " -j RETURN"}' /etc/passwd)
  redirect="-p tcp -j REDIRECT --to-ports $port"
  # The refusal is for a connection that the kernel takes for an earlier one, and does not redirect.
  iptables-restore -w -n <<END
*filter
:hpcplane -
$system
-A hpcplane -p tcp --syn -j REJECT
COMMIT
*nat
:hpcplane -
$system
-A hpcplane $redirect
COMMIT
END
  # The last is for containers with a network of their own.
  for rule in {filter,nat}' OUTPUT -j hpcplane' "nat PREROUTING $redirect"; do
    read -ra words <<<"$rule -d $real"
    iptables -w -t "${words[0]}" -C "${words[@]:1}" 2>/dev/null || iptables -w -t "${words[0]}" -I "${words[@]:1}"
  done
  exit
fi
command -v iptables || hpcplane-packages iptables ''
# Again in each run, since a script may have added an agent's account or cleared the firewall.
"$0" rules
units=/etc/systemd/system start="ExecStart=${0%/*}/hpcplane-metadata $real $port $*"
# An image that was made from a node has that node's units.
if ! grep -qsxF "$start" $units/hpcplane-metadata.service; then
  # After a reboot, whatever starts a user's program waits for the rules.
  sessions='systemd-user-sessions.service cron.service crond.service atd.service'
  cat >$units/hpcplane-guard.service <<END
[Unit]
After=nftables.service iptables.service netfilter-persistent.service firewalld.service
Before=$sessions
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=$0 rules
[Install]
RequiredBy=$sessions
END
  cat >$units/hpcplane-metadata.service <<END
[Service]
Environment=AWS_STS_REGIONAL_ENDPOINTS=regional
$start
Restart=always
RestartSec=3
[Install]
WantedBy=multi-user.target
END
  systemctl stop hpcplane-metadata || true
fi
systemctl enable hpcplane-{guard,metadata}
systemctl start hpcplane-metadata
ask() {
  runuser -u nobody -- curl -sSm 9 --noproxy '*' "$real/latest/$1" "${@:2}" 2>&1
}
# See what a user sees.
for _ in {1..40}; do
  said=$(ask user-data) && [[ $said == 'Only root'* ]] && {
    [[ ${2-} ]] || exit 0
    token=$(ask api/token -XPUT -H X-aws-ec2-metadata-token-ttl-seconds:60) &&
      said=$(ask meta-data/iam/security-credentials/jobs -H "X-aws-ec2-metadata-token:$token") &&
      [[ $said == *Success* ]] && exit
  }
  sleep 3
done
echo "$said"
exit 1
