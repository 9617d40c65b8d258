#!/bin/sh
# Takes the same variables, and runs the same first-start scripts, as the published image.
set -eu
if [ ! -s "$PGDATA/PG_VERSION" ]; then
    echo "$POSTGRES_PASSWORD" >/tmp/password
    initdb --username "$POSTGRES_USER" --pwfile /tmp/password --encoding UTF8 --auth-host scram-sha-256 --auth-local trust
    rm /tmp/password
    echo 'host all all all scram-sha-256' >>"$PGDATA/pg_hba.conf"
    pg_ctl --options "-c listen_addresses=''" --wait start
    for script in /docker-entrypoint-initdb.d/*.sql; do
        psql --username "$POSTGRES_USER" --dbname postgres --set ON_ERROR_STOP=1 --file "$script"
    done
    pg_ctl --wait stop
fi
exec postgres -c 'listen_addresses=*'
