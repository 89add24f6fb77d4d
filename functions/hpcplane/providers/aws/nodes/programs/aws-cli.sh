#!/bin/bash
# Installs the AWS CLI with its own Python into one folder, which containers can be given.
set -u
folder=$1 need=$2
[[ -x $folder/bin/aws ]] && exit
work=$(mktemp -d -p "${TMPDIR:-/var/tmp}") && cd -- "$work" || exit
trap 'rm -rf -- "$work"' EXIT
curl -fsSL --connect-timeout 5 --retry 3 -o cli.zip "https://awscli.amazonaws.com/awscli-exe-linux-$(uname -m).zip" &&
  { command -v unzip >/dev/null || hpcplane-packages unzip ''; } &&
  unzip -q cli.zip && ./aws/install -i "$folder" -b "$folder/bin" && exit
echo 'The AWS CLI could not be installed.'
[[ $need == optional ]]
