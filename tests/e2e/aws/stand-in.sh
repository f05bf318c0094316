#!/usr/bin/env bash
# Stands in for `aws` and `cargo`. The account is the folder ~/account, with a file for each thing in it.
set -euo pipefail
account=$HOME/account
echo "$(basename "$0") $*" >>"$account/calls"

declare -A flag
bins=()
for ((at = 1; at < $#; at++)); do
  next=$((at + 1))
  [[ ${!at} == --* ]] && flag[${!at}]=${!next}
  [[ ${!at} == --bin ]] && bins+=("${!next}")
done
id=${flag[--secret-id]:-${flag[--name]:-}}
secret=$account/${id##*/}

refuse() {
  echo "An error occurred $1" >&2
  exit 254
}

[[ -f $account/refuse-$2 ]] && refuse "(AccessDenied)"
case "$1 $2" in
  "lambda build")
    for bin in "${bins[@]}"; do install -D /dev/null "${flag[--lambda-dir]}/$bin/bootstrap.zip"; done ;;
  "sts get-caller-identity") echo '{"Account": "123456789012"}' ;;
  "lambda get-account-settings" | "eks describe-cluster" | "cloudwatch describe-alarms") cat "$account/$2" ;;
  "lambda invoke") cp "$account/invoke" "$7" && echo '{"StatusCode": 200}' ;;
  "s3api head-bucket") [[ -f $account/bucket ]] || refuse "(404)" ;;
  "s3 mb") touch "$account/bucket" ;;
  "cloudformation package")
    cd "$(dirname "${flag[--template-file]}")"
    grep -o '\.\./target/[a-z/.-]*' template.yaml | xargs ls -d >/dev/null
    cp ../target/settings/* "$account"
    cp template.yaml "${flag[--output-template-file]}" ;;
  "cloudformation deploy")
    cp "${flag[--template-file]}" "$account/stack"
    [[ -f $account/SPRAG_TOKEN ]] || printf first | tee "$account/SPRAG_TOKEN" >"$account/SPRAG_SIGNING_KEY" ;;
  "cloudformation describe-stacks")
    [[ -f $account/stack ]] || refuse "(ValidationError): Stack with id sprag does not exist"
    cat "$account/$2" ;;
  "secretsmanager get-secret-value" | "secretsmanager describe-secret")
    [[ -f $secret ]] || refuse "(ResourceNotFoundException)"
    value=$(sed 's/["\\]/\\&/g' "$secret")
    printf '{"SecretString": "%s"}' "${value//$'\n'/\\n}" ;;
  "secretsmanager create-secret")
    [[ -f $secret ]] && refuse "(ResourceExistsException)"
    cp "${flag[--secret-string]#file://}" "$secret" ;;
  "secretsmanager put-secret-value")
    [[ -f $secret ]] || refuse "(ResourceNotFoundException)"
    cp "${flag[--secret-string]#file://}" "$secret" ;;
  *) refuse "(UnknownCommand)" ;;
esac
