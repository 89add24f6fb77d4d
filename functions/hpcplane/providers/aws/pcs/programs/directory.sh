#!/bin/bash
# Joins the node to a directory. The password goes from Secrets Manager to a file of root's.
set -eu
draft=$1 config=$2 region=$3 secret=$4
command -v sssd >/dev/null || hpcplane-packages sssd '' sssd-ldap ''
password=
if [[ $secret ]]; then
  password=$(aws secretsmanager get-secret-value --region "$region" --secret-id "$secret" \
    --query SecretString --output text)
  [[ $password && $password != *$'\n'* ]] || { echo "$secret must hold one line: the password."; exit 1; }
fi
install -D -m 600 -- "$draft" "$config"
[[ -z $password ]] || printf 'ldap_default_authtok = %s\n' "$password" >>"$config"
if command -v authselect >/dev/null; then
  hpcplane-packages oddjob-mkhomedir ''
  authselect select sssd with-mkhomedir --force
  systemctl enable --now oddjobd
else
  pam-auth-update --enable mkhomedir
fi
systemctl enable sssd
systemctl restart sssd
