#!/usr/bin/env bash
# Writes the files in this folder with the programs of commit 99328bc, which store format 1.
# Usage: write.sh FOLDER_OF_PROGRAMS [URL_OF_AN_EMPTY_POSTGRESQL_DATABASE]
# Without a URL it writes the SQLite files. Each run also records its requests and responses.
set -euo pipefail
cd "$(dirname "$0")"
programs=$1 kind=${2:+postgres}
log=${kind:-sqlite}.jsonl
PORT=15056 "$programs/bank-rates" &
PORT=15051 DATABASE_URL=${2:-sqlite://accounts.db} "$programs/account-service" &
PORT=15052 DATABASE_URL=${2:-sqlite://ledger.db} ACCOUNT_SERVICE_URL=http://127.0.0.1:15051 \
    BANK_RATES_URL=http://127.0.0.1:15056 "$programs/fund-transfer" &
trap 'jobs -p | xargs kill; wait' EXIT
for port in 15056 15051 15052; do
    until curl -sfo /dev/null "127.0.0.1:$port/health/ready"; do sleep 0.1; done
done

post() { curl -s "127.0.0.1:$1" -H 'content-type: application/json' -d "$2"; }
for account in 1001:INR 1002:USD 1003:JPY 1004:KWD 1005:USD; do
    post 15051/banking/account/createAccount "{\"accountNumber\":\"${account%:*}\",\"accountType\":\"Savings\",
        \"accountName\":\"Zoë O'Neil\",\"address\":\"1 Main St\",\"currency\":\"${account#*:}\"}" >/dev/null
done
while read -r action request; do
    response=$(post "15052/banking/fundTransfer/$action" "$request")
    printf '{"action":"%s","request":%s,"response":%s}\n' "$action" "$request" "$response"
    sleep 0.01
done >"$log" <<'REQUESTS'
deposit {"transactionId":"D1","account":"1001","amount":1000}
deposit {"transactionId":"D2","account":"1004","amount":"999999999999.999"}
newFundTransferRequest {"transactionId":"T1","accountFrom":"1001","accountTo":"1002","amount":3,"beneficiaryName":"Zoë \"Z\" 💸","modeOfTransfer":"NEFT"}
newFundTransferRequest {"transactionId":"T2","accountFrom":"1002","accountTo":"1003","amount":0.07}
newFundTransferRequest {"transactionId":"T3","accountFrom":"1003","accountTo":"1001","amount":500}
withdraw {"transactionId":"W1","account":"1002","amount":0.97}
newFundTransferRequest {"transactionId":"T4","accountFrom":"1001","accountTo":"1004","amount":100}
REQUESTS
if [[ $kind ]]; then pg_dump --inserts --no-owner "$2" | grep -v -e '^--' -e '^$' -e '^[\]' >postgres.sql; fi
