#!/bin/bash
# Runs before the network counts as online, and so before Docker and SSM's agent start.
# Takes the root folder, a command that those must wait for, certificates, and NAME=VALUE pairs.
set -eu
root=${1%/} gate=$2 certificates=$3
shift 3
etc=$root/etc
own=$etc/hpcplane
units=({docker,amazon-ssm-agent,snap.amazon-ssm-agent.amazon-ssm-agent}.service)
umask 022
mkdir -p -- "$own/ca" "$etc/profile.d" "$etc"/systemd/system{,.conf.d}
if [[ $certificates ]]; then
  anchors=$root/usr/local/share/ca-certificates update=update-ca-certificates all=ssl/certs/ca-certificates.crt
  [[ -d $etc/pki/ca-trust ]] &&
    anchors=$etc/pki/ca-trust/source/anchors update=update-ca-trust all=pki/tls/certs/ca-bundle.crt
  mkdir -p -- "$anchors"
  printf '%s\n' "$certificates" >"$anchors/hpcplane.crt"
  "$update"
  cat -- "$etc/$all" >"$own/ca/bundle.pem"
fi
for pair; do
  grep -qsxF -- "$pair" "$etc/environment" || echo "$pair" >>"$etc/environment"
  # ECS's agent is a container, which has the node's own certificates.
  if [[ -d $etc/ecs && $pair == *_PROXY=* ]]; then
    grep -qsxF -- "$pair" "$etc/ecs/ecs.config" || echo "$pair" >>"$etc/ecs/ecs.config"
  fi
done
if (($#)); then
  echo "export $*" >"$etc/profile.d/hpcplane.sh"
  printf '%s\n' "$@" >"$own/environment"
  printf '[Manager]\nDefaultEnvironment=%s\n' "$*" >"$etc/systemd/system.conf.d/hpcplane.conf"
  systemctl set-environment "$@"
fi
# They only come after it, and so start even if it fails: an administrator can then get in.
[[ $gate ]] && cat >"$etc/systemd/system/hpcplane-pre-install.service" <<END
[Unit]
After=cloud-init.service cloud-init-network.service network-online.target
Before=cloud-final.service ${units[*]}
[Service]
Type=oneshot
ExecStart=$gate
RemainAfterExit=yes
END
systemctl daemon-reload
[[ $gate ]] && systemctl --no-block start hpcplane-pre-install.service
# An image may start one of them sooner than usual.
for unit in "${units[@]}"; do
  if systemctl -q is-active "$unit"; then systemctl --no-block restart "$unit"; fi
done
