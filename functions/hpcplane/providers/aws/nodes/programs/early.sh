#!/bin/bash
# Runs before the network counts as online, and so before Docker and SSM's agent start.
# Takes the root folder, a command that those must wait for, certificates, and NAME=VALUE pairs.
set -eu
root=${1%/} gate=$2 certificates=$3
shift 3
etc=$root/etc
own=$etc/hpcplane
units=(docker amazon-ssm-agent snap.amazon-ssm-agent.amazon-ssm-agent)
umask 022
mkdir -p -- "$own/ca" "$etc/profile.d" "$etc/systemd/system.conf.d"
[[ $gate ]] && for unit in "${units[@]}"; do
  mkdir -p -- "$etc/systemd/system/$unit.service.d"
  # They start even if it fails, so that an administrator can get in.
  printf '[Unit]\nAfter=cloud-init.service cloud-init-network.service\n[Service]\nExecStartPre=-%s\nTimeoutStartSec=infinity\n' \
    "$gate" >"$etc/systemd/system/$unit.service.d/hpcplane.conf"
done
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
systemctl daemon-reload
# An image may start one of them sooner than usual.
for unit in "${units[@]}"; do
  if systemctl -q is-active "$unit"; then systemctl --no-block restart "$unit"; fi
done
